//! Every call to a store, declared once: its signature, its form on the wire, and what it needs of
//! a guest.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::guest::Need::*;
use super::*;

/// Makes each line a method of [`Store`] that runs the [`Local`] one of its name, here or on the
/// server, and an arm of [`Store::answer`]. On the wire, the arguments are an object by their names.
macro_rules! calls {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $kind:ty),*) -> $result:ty = $need:expr;)+) => {
        impl Store {
            pub const CALLS: &[&str] = &[$(stringify!($name)),+];

            $($(#[$doc])*
            pub fn $name(&self, $($arg: $kind),*) -> Result<$result> {
                match &self.0 {
                    Place::Here(local) => local.permit($need).and_then(|()| local.$name($($arg),*)),
                    Place::Afar(wire) => {
                        let answer = wire.call(stringify!($name), &json!({$(stringify!($arg): $arg),*}))?;
                        serde_json::from_value(answer).map_err(|error| Error::Unreachable(format!(
                            "the server's answer makes no sense: {error}\nhelp: {SAME_VERSION}"
                        )))
                    }
                }
            })+

            /// Makes a call that has come over the wire.
            pub fn answer(&self, call: &str, mut arguments: serde_json::Map<String, Value>) -> Result<Value> {
                match call {
                    $(stringify!($name) => {
                        $(let $arg = take(&mut arguments, stringify!($arg))?;)*
                        Ok(json!(self.$name($(<$kind as Argument>::lend(&$arg)),*)?))
                    })+
                    _ => Err(Error::NotFound(format!(
                        "the server has no call {call:?}\nhelp: {SAME_VERSION}"
                    ))),
                }
            }
        }
    };
}

calls! {
    /// The name by which the server knows the caller. `None` on the store's own machine.
    fn person() -> Option<AgentId> = Read;

    /// Makes it known, so that mail can be sent to it.
    fn enrol(agent: &AgentId, backend: Option<&str>) -> () = ToActFor(Some(agent));
    /// Makes it an agent of the host, with all that has been written for it.
    fn adopt(agent: &AgentId) -> () = ToInstruct(None);
    /// Keeps the host from running an agent that members may write for.
    fn ensure_adopted(agent: &AgentId) -> () = Read;
    fn agents() -> Vec<Agent> = Read;
    /// Those that all share, and then the agent's own, within each kind.
    fn documents(agent: Option<&AgentId>) -> Vec<Document> = Read;
    /// With no agent, for all of them. An empty text removes the document.
    fn save_document(agent: Option<&AgentId>, kind: DocumentKind, text: &str) -> () = ToInstruct(agent);

    /// By name.
    fn papers() -> Vec<PaperLabel> = Read;
    fn paper(name: &str) -> Paper = Read;
    /// Makes or replaces it.
    fn save_paper(name: &str, text: &str, author: &Sender) -> () = ToSign(author);
    fn remove_paper(name: &str) -> () = Write;

    fn record_session(session: &Session) -> () = ToBegin(session);
    /// What is `None` stays as it is.
    fn update_session(id: &str, state: Option<SessionState>, conversation: Option<&str>) -> () = ToRun(id);
    fn note_session(id: &str, note: &str) -> () = ToRun(id);
    /// Those that have not been marked as ended come first, and then the most recently active.
    fn sessions(agent: Option<&AgentId>, limit: u32) -> Vec<Session> = Read;
    /// The one with this id, or else the only one whose id starts like this.
    fn session(prefix: &str) -> Session = Read;
    /// The session that this host is running.
    fn session_on(host: &Host) -> Option<Session> = Read;
    /// Only now is the conversation recorded: one with no prompt cannot be resumed.
    fn begin_turn(id: &str, conversation: &str, opener: Opener) -> Reminders = ToRun(id);
    /// After a turn that failed, mail starts no other until a person has.
    fn end_turn(id: &str, has_failed: bool) -> () = ToRun(id);
    fn may_wake(id: &str) -> bool = Read;
    /// Counts a turn that mail is about to start, unless the session has had too many.
    fn wake(id: &str) -> bool = ToRun(id);

    fn send(from: &Sender, draft: &Draft) -> Receipt = ToSend(from, draft);
    /// The newest, newest first, and at most 200. Nothing is marked.
    fn inbox(agent: &AgentId, status: Option<Status>, limit: u32) -> Vec<Letter> = Read;
    fn letter(agent: &AgentId, id: i64) -> Letter = Read;
    fn set_status(agent: &AgentId, id: i64, status: Status) -> () = ToActFor(Some(agent));
    /// The newest of a thread, oldest first. A reader sees what came to it, and what it sent.
    fn thread(key: &str, reader: Option<&AgentId>, limit: u32) -> Vec<Letter> = Read;
    /// It takes no more replies. Of the agents, only its members may close it.
    fn close_thread(key: &str, by: Option<&AgentId>) -> () = ToClose(key);
    /// The unread letters that this session has not been given: the most pressing first, and
    /// otherwise in order. At most 200, with any that wake before any that do not.
    fn undelivered(agent: &AgentId, session: &str) -> Vec<Letter> = Read;
    /// The agent's letters that another session has been offered, with that session.
    fn letters_offered_elsewhere(agent: &AgentId, id: &str) -> Vec<(i64, Session)> = Read;
    /// Records that the session's turn has these.
    fn offer(agent: &AgentId, session: &str, letters: &[i64]) -> () = ToActFor(Some(agent));
    /// Offers all of these and marks the session as running, or else does nothing: if one has been
    /// read, or is with a session that is running and not among the `dead`.
    fn claim(agent: &AgentId, session: &str, letters: &[i64], dead: &[String]) -> bool = ToActFor(Some(agent));
    /// The session's turn has ended, so what it was offered is read.
    fn confirm(agent: &AgentId, session: &str) -> () = ToActFor(Some(agent));
    /// The session's turn was lost, so what it was offered must be given again.
    fn rewind(agent: &AgentId, session: &str) -> () = ToActFor(Some(agent));

    /// A letter that arrives at that time, and wakes its reader.
    fn remind(from: &Sender, to: &AgentId, at: Timestamp, content: &str) -> Reminder = ToRemind(from, to);
    /// Those that are not yet due, the soonest first. An agent sees those that it set or will get.
    fn reminders(agent: Option<&AgentId>) -> Vec<Reminder> = Read;
    fn cancel_reminder(id: i64, by: Option<&AgentId>) -> () = ToCancel(id);
    /// When a reminder next comes due, which rings no bell. Ask this before looking for letters,
    /// or one can come due between the two.
    fn next_due() -> Option<Timestamp> = Read;

    fn remember(entry: &Entry) -> i64 = ToRemember(std::slice::from_ref(entry));
    /// Adds, all together, those that are not here yet, and counts them.
    fn import_memories(entries: &[Entry]) -> usize = ToRemember(entries);
    /// To an agent, another's memory is as one that does not exist.
    fn forget(id: i64, agent: Option<&AgentId>) -> () = ToActFor(agent);
    /// The best first. With the query's `meaning`, nearness to it adds to the score by text.
    fn recall(query: &Query, meaning: Option<&Vector>) -> Vec<Memory> = Read;
    /// Everyone's, expired or not, in the order in which they were stored.
    fn memories_after(id: i64, limit: u32) -> Vec<Memory> = Read;
    /// A memory that was forgotten in the meantime gets none.
    fn save_vectors(vectors: &[(i64, Vector)]) -> () = ToEmbed(vectors);
    /// Of the memories that the caller may give one, as in the next.
    fn count_without_vector(model: &str) -> u32 = Read;
    fn without_vector(model: &str, after: i64, limit: u32) -> Vec<Memory> = Read;
}

const SAME_VERSION: &str = "run the same version of nbs on both machines";

/// What a call takes, and the server must own in order to lend it.
trait Argument<'a>: Serialize {
    type Owned: DeserializeOwned;

    fn lend(owned: &'a Self::Owned) -> Self;
}

impl<'a, T> Argument<'a> for &'a T
where
    T: Serialize + ToOwned<Owned: DeserializeOwned> + ?Sized,
{
    type Owned = T::Owned;

    fn lend(owned: &'a T::Owned) -> Self {
        std::borrow::Borrow::borrow(owned)
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    type Owned = Option<T::Owned>;

    fn lend(owned: &'a Self::Owned) -> Self {
        owned.as_ref().map(T::lend)
    }
}

macro_rules! copied {
    ($($kind:ty),+) => {$(
        impl Argument<'_> for $kind {
            type Owned = Self;

            fn lend(owned: &Self) -> Self {
                *owned
            }
        }
    )+};
}

copied!(bool, u32, i64, Timestamp, DocumentKind, Opener, SessionState, Status);

fn take<T: DeserializeOwned>(from: &mut serde_json::Map<String, Value>, name: &str) -> Result<T> {
    serde_json::from_value(from.remove(name).unwrap_or_default()).map_err(|error| {
        Error::Invalid(format!("the argument `{name}` is refused: {error}\nhelp: {SAME_VERSION}"))
    })
}
