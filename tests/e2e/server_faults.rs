//! A fault of the server is answered with an id to find in the log, and with nothing else.
