"""One file per training method; `interface` says what such a file holds."""
