//! Nobody is published before saying yes, or after saying no.
