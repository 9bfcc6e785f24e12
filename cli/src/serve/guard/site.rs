//! The names that the server answers to, and the pages that may call it.

use std::net::{IpAddr, SocketAddr};

use axum::http::header::{COOKIE, HOST, ORIGIN};
use axum::http::{HeaderMap, StatusCode};
use nbs_actors::home::Home;
use nbs_actors::login::Origin;
use nbs_store::accounts::{Issued, Secret};

use super::{Refusal, text};

pub struct Site {
    address: IpAddr,
    public: Option<Origin>,
    /// Cookies ignore ports, so two homes on one host need two names.
    cookie: String,
}

impl Site {
    pub fn new(home: &Home, address: IpAddr, public: Option<Origin>) -> Self {
        Self { address, public, cookie: format!("nbs-{}", home.fingerprint()) }
    }

    pub fn is_behind_tls(&self) -> bool {
        self.public.as_ref().is_some_and(|origin| origin.is_tls)
    }

    pub fn origin_for_links(&self, bound: SocketAddr) -> String {
        let is_localhost =
            bound.ip().is_unspecified() || bound.ip() == IpAddr::from([127, 0, 0, 1]);
        match &self.public {
            Some(origin) => origin.to_string(),
            None if is_localhost => format!("http://localhost:{}", bound.port()),
            None => format!("http://{bound}"),
        }
    }

    /// `Host` stops a stranger's name that resolves to us, and `Origin` a stranger's page.
    pub fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        const HELP: &str = "help: give `nbs serve` the address that you use, with --origin";
        let refuse = |cause| Refusal::new(StatusCode::FORBIDDEN, format!("{cause}\n{HELP}"));
        let addressed = text(headers, HOST).and_then(|host| self.origin_called(host));
        let addressed = addressed.ok_or_else(|| refuse("the server does not go by that name"))?;
        // A proxy may have put its own `Host` on a request from the public origin.
        let is_ours = |origin: Origin| origin == addressed || Some(origin) == self.public;
        if headers.contains_key(ORIGIN) && !origin(headers).is_some_and(is_ours) {
            return Err(refuse("the request comes from another site's page"));
        }
        Ok(())
    }

    /// A proxy adds the address that it sees to the end of `X-Forwarded-For`.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let last = headers.get_all("x-forwarded-for").iter().next_back();
        let forwarded =
            last.and_then(|it| it.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
        forwarded.filter(|_| peer.is_loopback() && self.public.is_some()).unwrap_or(peer)
    }

    pub fn cookie_in(&self, headers: &HeaderMap) -> Option<Secret> {
        // Another program on this host may have set one that is not ASCII.
        let lines = headers.get_all(COOKIE).iter().map(|line| line.as_bytes());
        let pairs = lines.flat_map(|line| line.split(|byte| *byte == b';'));
        let mut pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
        pairs.find(|(name, _)| *name == self.cookie).map(|(_, value)| value.into())
    }

    /// For `Set-Cookie`, in answer to a page's request. With no token it clears the cookie.
    pub fn cookie(&self, token: Option<&Issued>, request: &HeaderMap) -> String {
        let value = token.map_or("", |token| token.secret.reveal());
        let age =
            token.map_or(0, |it| it.expires_at.duration_since(jiff::Timestamp::now()).as_secs());
        let secure = if origin(request).is_some_and(|it| it.is_tls) { "; Secure" } else { "" };
        format!("{}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}", self.cookie)
    }

    /// Any port will do, as a tunnel's end may have another.
    fn origin_called(&self, host: &str) -> Option<Origin> {
        if let Some(public) =
            self.public.as_ref().filter(|it| it.authority().eq_ignore_ascii_case(host))
        {
            return Some(public.clone());
        }
        let origin: Origin = format!("http://{host}").parse().ok()?;
        let is_bound = |address| self.address == address || self.address.is_unspecified();
        (origin.is_loopback() || origin.address().is_some_and(is_bound)).then_some(origin)
    }
}

fn origin(headers: &HeaderMap) -> Option<Origin> {
    text(headers, ORIGIN)?.parse().ok()
}
