"""Host memory to relocatable images, and where the host has its variables."""
