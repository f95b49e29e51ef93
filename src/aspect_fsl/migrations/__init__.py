"""From older stored formats to today's. Only the code that opens a format calls its migration."""
