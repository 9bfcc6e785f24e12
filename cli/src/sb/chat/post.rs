//! Which letters a turn is given.

use std::slice;

use nbs_store::identity::{Letter, Opener};

use super::context::tokens_in;
use super::delegation::{Mandate, is_task};
use super::repl::Repl;
use super::transcript::{Entry, Event};
use crate::hook::solo::{is_live, pack};

#[derive(Default)]
pub struct Post {
    pub text: String,
    pub letters: Vec<i64>,
    pub mandate: Option<Mandate>,
}

impl Repl {
    /// Whether any of this mail may start a turn now.
    pub fn may_start_for(&mut self, mail: &[Letter]) -> anyhow::Result<bool> {
        let Some(letter) = mail.iter().find(|it| self.is_due(it)) else { return Ok(false) };
        let may_wake = self.census.store.may_wake(&self.id)?;
        if !may_wake {
            self.excuse(
                letter,
                "after a turn cut short, or many for mail, your message comes first",
            );
        }
        Ok(may_wake)
    }

    /// As much as fits in so many tokens, which no other session can then take. A delegated task
    /// has a turn to itself, so that its scopes bind it and nothing else.
    pub fn claim_post(
        &mut self,
        mail: Vec<Letter>,
        opener: Opener,
        room: usize,
    ) -> anyhow::Result<Post> {
        let fits = |post: &Post| tokens_in(&post.text) <= room;
        let (mail, bulky): (Vec<_>, Vec<_>) =
            mail.into_iter().partition(|it| fits(&self.post_of(slice::from_ref(it))));
        for letter in &bulky {
            self.excuse(letter, "the budget has no room for it, which --max-context-tokens sets");
        }
        let (tasks, letters): (Vec<_>, Vec<_>) =
            mail.into_iter().partition(|it| is_task(it, &self.found.agent));
        let chosen = match opener == Opener::Person || letters.iter().any(|it| it.wakes) {
            true => &letters[..],
            false => tasks.iter().find(|it| self.is_due(it)).map_or(&[][..], slice::from_ref),
        };
        let mut posts = (1..=chosen.len()).rev().map(|count| self.post_of(&chosen[..count]));
        let Some(post) = posts.find(fits) else { return Ok(Post::default()) };

        let (store, agent) = (&self.census.store, &self.found.agent);
        let holders = store.letters_offered_elsewhere(agent, &self.id)?.into_iter().map(|it| it.1);
        let dead = Vec::from_iter(holders.filter(|it| !is_live(it)).map(|it| it.id));
        // A winner's claim rings the bell, so the loser looks again for what is left.
        let is_ours = store.claim(agent, &self.id, &post.letters, &dead)?;
        Ok(if is_ours { post } else { Post::default() })
    }

    /// A task that does not wake cannot go with the next turn as other mail does, so it follows it.
    fn is_due(&self, letter: &Letter) -> bool {
        let has_ended_since =
            |entry: &Entry| matches!(entry.event, Event::Done { .. }) && entry.at > letter.sent_at;
        letter.wakes
            || is_task(letter, &self.found.agent)
                && self.transcript.entries().iter().any(has_ended_since)
    }

    fn post_of(&self, letters: &[Letter]) -> Post {
        let mandate = letters.first().and_then(|it| Mandate::of(it, &self.found.agent));
        let terms = mandate.as_ref().map(Mandate::describe).unwrap_or_default();
        let (text, letters) = pack(letters);
        Post { text: text + &terms, letters, mandate }
    }
}
