"""Each kernel's plain version, with the inputs and settings that it is checked on."""
