"""Running whole networks, and reporting what each layer cost."""
