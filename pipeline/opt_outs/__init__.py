"""What site owners say against the use of their pages for AI: in the page, and in files of the site."""
