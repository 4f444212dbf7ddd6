"""Start and stop a private Ray and Prefect for the length of a run or of the service."""
