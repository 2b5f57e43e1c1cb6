"""What the commands print: text for people, data for programs, and one line for Nagios."""
