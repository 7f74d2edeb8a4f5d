"""The one engine behind the library, the server and the gate."""
