//! The master URL: other spellings of it, moving it, and turning on HTTPS.
