"""What does this file say? From files and data frames to transitions."""
