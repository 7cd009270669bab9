//! A batch or a version whose first results all fail is paused, and every batch that stands still is named.
