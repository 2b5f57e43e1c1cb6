"""Groups hold reasons and gridmanager errors by cause. Pure: no store, no clock."""
