"""Text from PDF files: PDFium gives words and their places, and the rest is put together here."""
