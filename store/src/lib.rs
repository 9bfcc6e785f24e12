//! The files that a team shares: chat and bus.
