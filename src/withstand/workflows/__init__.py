"""What the commands do. A workflow takes files and settings, and returns what there is to say. It never prints."""
