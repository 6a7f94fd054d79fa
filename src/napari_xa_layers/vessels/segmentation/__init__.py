"""Which pixels show a vessel or a device."""
