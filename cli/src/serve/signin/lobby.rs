//! What the server remembers of those who are not yet signed in. It reads no clock.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use nbs_store::accounts::{Caller, Secret};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch::{Receiver, Sender};

use crate::serve::Refusal;

const MAX_ATTEMPTS: u32 = 10;
const WINDOW: Duration = Duration::from_secs(60);
/// Of clients that are counted, and of logins that wait.
const MAX_ENTRIES: usize = 4096;
const LOGIN_LIFETIME: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Lobby {
    attempts: Mutex<HashMap<IpAddr, Tally>>,
    /// By their codes.
    logins: Mutex<HashMap<String, Login>>,
}

struct Tally {
    count: u32,
    until: Instant,
}

/// A terminal's request to be signed in by a person in a browser.
struct Login {
    digest: [u8; 32],
    approver: Sender<Option<Caller>>,
    until: Instant,
}

/// What the terminal holds meanwhile. It shows the code, and keeps the secret.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub code: String,
    secret: Secret,
}

impl Lobby {
    /// Counts it before its outcome is known, so that a burst cannot pass the limit.
    pub fn attempt(&self, client: IpAddr, now: Instant) -> Result<(), Refusal> {
        let mut attempts = self.attempts.lock();
        attempts.retain(|_, tally| now < tally.until);
        if attempts.len() >= MAX_ENTRIES {
            return Err(too_many());
        }
        let tally =
            attempts.entry(network(client)).or_insert(Tally { count: 0, until: now + WINDOW });
        (tally.count < MAX_ATTEMPTS).then(|| tally.count += 1).ok_or_else(too_many)
    }

    /// For an attempt that succeeded.
    pub fn forgive(&self, client: IpAddr) {
        if let Some(tally) = self.attempts.lock().get_mut(&network(client)) {
            tally.count = tally.count.saturating_sub(1);
        }
    }

    pub fn begin(&self, now: Instant) -> Result<Ticket, Refusal> {
        let mut logins = self.logins.lock();
        logins.retain(|_, login| now < login.until);
        if logins.len() >= MAX_ENTRIES {
            return Err(too_many());
        }
        let secret = Secret::generate();
        let code = secret.id().to_ascii_uppercase();
        let until = now + LOGIN_LIFETIME;
        logins.insert(
            code.clone(),
            Login { digest: secret.digest(), approver: Sender::new(None), until },
        );
        Ok(Ticket { code: format!("{}-{}-{}", &code[..4], &code[4..8], &code[8..]), secret })
    }

    pub fn approve(&self, code: &str, caller: Caller, now: Instant) -> Result<(), Refusal> {
        let logins = self.logins.lock();
        let is_open = |login: &&Login| now < login.until && login.approver.borrow().is_none();
        let login = logins.get(&plain(code)).filter(is_open).ok_or_else(|| {
            let message = "no login waits with that code\nhelp: go back and check it, or run `sb auth login` again";
            Refusal::new(StatusCode::NOT_FOUND, message)
        })?;
        login.approver.send_replace(Some(caller));
        Ok(())
    }

    pub fn follow(
        &self,
        ticket: &Ticket,
        now: Instant,
    ) -> Result<Receiver<Option<Caller>>, Refusal> {
        let logins = self.logins.lock();
        let is_theirs = |login: &&Login| now < login.until && ticket.secret.matches(&login.digest);
        Ok(logins
            .get(&plain(&ticket.code))
            .filter(is_theirs)
            .ok_or_else(expired)?
            .approver
            .subscribe())
    }

    /// Only one caller gets to.
    pub fn finish(&self, ticket: &Ticket) -> Result<(), Refusal> {
        self.logins.lock().remove(&plain(&ticket.code)).map(drop).ok_or_else(expired)
    }
}

/// One holder of an IPv6 address has a whole /64.
fn network(client: IpAddr) -> IpAddr {
    match client.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

fn plain(code: &str) -> String {
    code.replace(['-', ' '], "").to_ascii_uppercase()
}

fn too_many() -> Refusal {
    let message = "there have been too many attempts to sign in\nhelp: wait a minute";
    Refusal::new(StatusCode::TOO_MANY_REQUESTS, message)
}

fn expired() -> Refusal {
    let message = "the login was not approved in time\nhelp: run `sb auth login` again";
    Refusal::new(StatusCode::UNAUTHORIZED, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attempts_are_counted_by_network_for_a_minute() {
        let (lobby, now) = (Lobby::default(), Instant::now());
        let may = |client: &str, at| lobby.attempt(client.parse().unwrap(), at).is_ok();
        assert!((0..MAX_ATTEMPTS).all(|host| may(&format!("2001:db8::{host}"), now)));
        assert!(!may("2001:db8::ff", now + WINDOW / 2));
        assert!(may("2001:db8:1::ff", now + WINDOW / 2));
        assert!(may("2001:db8::ff", now + WINDOW));
    }

    #[test]
    fn a_login_is_followed_only_with_its_secret_and_in_time() {
        let (lobby, now) = (Lobby::default(), Instant::now());
        let ticket = lobby.begin(now).unwrap();
        let onlooker = Ticket { code: ticket.code.clone(), secret: Secret::generate() };
        assert!(lobby.follow(&ticket, now).is_ok());
        assert!(lobby.follow(&onlooker, now).is_err());
        assert!(lobby.follow(&ticket, now + LOGIN_LIFETIME).is_err());
    }
}
