//! Where a server is.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use ureq::http::Uri;

/// A scheme, a host and a port, spelt as a browser spells them in `Origin`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Origin {
    pub is_tls: bool,
    host: String,
    /// Unless it is the scheme's own.
    port: Option<u16>,
}

impl Origin {
    /// If its host is no name.
    pub fn address(&self) -> Option<IpAddr> {
        self.host.trim_matches(['[', ']']).parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.address().is_some_and(|address| address.is_loopback())
    }

    /// As in `Host`.
    pub fn authority(&self) -> String {
        self.port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }

    fn of(uri: &Uri) -> Option<Self> {
        let (is_tls, usual_port) = match uri.scheme_str()? {
            "http" => (false, 80),
            "https" => (true, 443),
            _ => return None,
        };
        let host = uri.host().filter(|host| !host.is_empty())?;
        // This also refuses a user's name before the host.
        let port = match uri.authority()?.as_str().strip_prefix(host)? {
            "" => usual_port,
            rest => rest.strip_prefix(':')?.parse().ok()?,
        };
        let (host, port) = (host.to_ascii_lowercase(), (port != usual_port).then_some(port));
        (uri.path() == "/" && uri.query().is_none()).then_some(Self { is_tls, host, port })
    }
}

impl FromStr for Origin {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> anyhow::Result<Self> {
        url.trim().parse().ok().as_ref().and_then(Self::of).context(
            "that is no server's address\nhelp: write http://HOST:PORT or https://HOST, with no path",
        )
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}", if self.is_tls { "https" } else { "http" }, self.authority())
    }
}

impl TryFrom<String> for Origin {
    type Error = anyhow::Error;

    fn try_from(url: String) -> anyhow::Result<Self> {
        url.parse()
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_origin_has_one_spelling() {
        let spelt = |url: &str| url.parse::<Origin>().ok().map(String::from);
        for (given, usual) in [
            ("HTTPS://Example.COM:443/", "https://example.com"),
            ("http://example.com:443", "http://example.com:443"),
            ("http://[::1]:3001", "http://[::1]:3001"),
        ] {
            assert_eq!(spelt(given).as_deref(), Some(usual));
        }
        let bad = ["", "null", "a:80", "ftp://a", "http://a/b", "http://a@a", "http://a:99999"];
        assert_eq!(bad.map(spelt), [const { None }; 7]);
    }
}
