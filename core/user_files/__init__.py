"""Read files as people save them. Every reader of a user's text, JSON or table goes through here."""
