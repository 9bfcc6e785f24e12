//! `config.yaml` in the events directory: flat `key: integer` lines.

use std::time::Duration;

use crate::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// How long a pending event suppresses an identical one. Zero turns that off.
    pub dedup_window: Duration,
    /// How long an event may be pending before it counts as stale. Zero means for ever.
    pub ack_timeout: Duration,
    /// The size that `processed/` is pruned to.
    pub retention_max_bytes: u64,
    /// For the caller to warn about.
    pub unknown_keys: Vec<String>,
}

impl Config {
    /// A value that is not a whole number leaves the default in place.
    pub(super) fn parse(text: &str) -> Self {
        let mut config = Self {
            dedup_window: Duration::ZERO,
            ack_timeout: Duration::ZERO,
            retention_max_bytes: 16 << 20,
            unknown_keys: Vec::new(),
        };
        let settings = text::lines(text).filter_map(|line| line.split('#').next()?.split_once(':'));
        for (key, value) in settings {
            match (key.trim(), value.trim().trim_matches(['"', '\'']).parse()) {
                ("dedup-window", Ok(seconds)) => config.dedup_window = Duration::from_secs(seconds),
                ("ack-timeout", Ok(seconds)) => config.ack_timeout = Duration::from_secs(seconds),
                ("retention-max-bytes", Ok(bytes)) => config.retention_max_bytes = bytes,
                ("dedup-window" | "ack-timeout" | "retention-max-bytes", Err(_)) => {}
                // The original `nbs-chat-init` keeps this here, though the bus has no use for it.
                ("pythia-interval", _) => {}
                (unknown, _) => config.unknown_keys.push(unknown.to_owned()),
            }
        }
        config
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_bad_values_are_ignored() {
        let config = Config::parse(
            "\u{feff}dedup-window: '300' # five minutes\r\n# ack-timeout: 9\r\n\
             retention-max-bytes: -1\r\npythia-interval: 10\r\ndedup: 1\r\n",
        );
        let unknown_keys = vec!["dedup".to_owned()];
        let dedup_window = Duration::from_secs(300);
        assert_eq!(config, Config { dedup_window, unknown_keys, ..Config::parse("") });
    }
}
