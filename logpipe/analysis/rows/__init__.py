"""What `correlate` derives once and keeps, and how the commands bring that up to date."""
