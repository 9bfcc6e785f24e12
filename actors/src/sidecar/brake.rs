//! The brake on agents that only answer each other.
//!
//! It counts replies: posts that follow a delivery with no other tool used between. Real work, a
//! post from someone who has done some, or a person's post releases it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const FREE_REPLIES: u32 = 6;
const HELD_AT: u32 = 12;
const FIRST_DELAY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Brake {
    replies: u32,
    /// Only the first post after a delivery is a reply.
    has_unanswered_mail: bool,
}

impl Brake {
    pub fn delivered(&mut self) {
        self.has_unanswered_mail = true;
    }

    pub fn talked(&mut self) {
        self.replies += u32::from(std::mem::take(&mut self.has_unanswered_mail));
    }

    pub fn release(&mut self) {
        *self = Self::default();
    }

    pub fn is_holding(self) -> bool {
        self.replies >= HELD_AT
    }

    /// How long its mail waits.
    pub fn delay(self) -> Duration {
        let doublings = self.replies.min(HELD_AT).checked_sub(FREE_REPLIES);
        doublings.map_or(Duration::ZERO, |doublings| FIRST_DELAY * 2u32.pow(doublings))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_are_slowed_and_then_held() {
        let (mut brake, mut delays) = (Brake::default(), Vec::new());
        while !brake.is_holding() {
            delays.push(brake.delay().as_secs());
            brake.delivered();
            (0..3).for_each(|_| brake.talked());
        }
        assert_eq!(delays, [0, 0, 0, 0, 0, 0, 5, 10, 20, 40, 80, 160]);
    }
}
