"""What the store could have shown. "Nothing was found" counts only where a fresh source could have shown something."""
