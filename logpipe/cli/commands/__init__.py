"""The commands. Each reads its flags, calls the code that does the work, and hands the result to `render`."""
