//! Answering an assistant's hook: following its conversation, carrying its mail, holding a pause.

use std::sync::Arc;

use nbs_runtime::control::Caller;
use nbs_store::bus::Event as BusEvent;

use super::envelope::Envelope;
use super::{Heard, NOTICE, Reconsider, pass_bus_events, untold};
use crate::agent::Wish;
use crate::backend::{self, Answer, Moment};
use crate::bus::Pending;
use crate::events::Event;
use crate::protocol::{Control, Response};
use crate::team::record::Note;
use crate::team::{Commons, Member};

const PAUSED: &str = "[nbs] The team is paused. You will be told when to carry on.";

/// Mail on its way to a model.
#[derive(Default)]
struct Parcel {
    text: String,
    note: Option<Note>,
    messages: Vec<u64>,
    bus_events: Vec<BusEvent>,
}

pub async fn serve_hook(
    commons: &Arc<Commons>,
    member: &Arc<Member>,
    payload: &str,
    caller: &mut Caller<Control>,
) -> anyhow::Result<()> {
    let backend = backend::of(&member.spec().process.program);
    let Some(hook) = backend.parse_hook(payload) else { return Ok(()) };
    // A process that is being replaced gets no mail, and must not undo a fresh start.
    if matches!(member.wish(), Wish::Halt { .. }) {
        return Ok(());
    }
    hook.conversation.iter().for_each(|id| follow_conversation(commons, member, id));

    let is_paused = commons.record.read(|record| record.paused);
    let is_notice = matches!(&hook.moment, Moment::Prompt(text) if is_ours(text));
    let _one_at_a_time = member.delivery.lock().await;
    let parcel = match hook.moment {
        Moment::Prompt(_) | Moment::AfterTool if !is_paused => pack(commons, member).await?,
        _ => Parcel::default(),
    };
    let answer = match hook.moment {
        Moment::BeforeTool { .. } if is_paused => {
            commons.record.edit_agent(&member.name, |record| record.owed = Some(Note::Resumed));
            commons.record.save_soon();
            Some(Answer::Halt(PAUSED))
        }
        Moment::BeforeTool { is_harmless: true } => Some(Answer::Allow),
        _ if !parcel.text.is_empty() => Some(Answer::Context(&parcel.text)),
        _ if is_notice => Some(Answer::Cancel("[nbs] There is no mail after all.")),
        _ => None,
    };
    if let Some(answer) = answer {
        caller.send(&Ok(Response::HookOutput(backend.answer_hook(&hook, answer)))).await?;
        // Until the hook has printed it, the mail is still unread.
        caller.receive::<()>().await?;
        mark_offered(commons, member, parcel).await?;
    }
    match hook.moment {
        Moment::Prompt(_) => member.sidecar.tell(Heard),
        _ => member.sidecar.tell(Reconsider),
    }
    Ok(())
}

/// Whether a prompt is only our notice, typed or wrapped by the CLI in its tags.
fn is_ours(prompt: &str) -> bool {
    prompt.trim() == NOTICE
        || (prompt.starts_with("<task-notification>")
            && prompt.matches("<summary>").count() == 1
            && prompt.contains(NOTICE))
}

fn follow_conversation(commons: &Commons, member: &Member, id: &str) {
    if commons.record.agent(&member.name, |record| record.conversation.as_deref() != Some(id)) {
        commons.record.edit_agent(&member.name, |record| record.conversation = Some(id.into()));
        commons.record.save_soon();
        commons.journal.record(Event::Conversation { agent: member.name.clone(), id: id.into() });
    }
}

async fn pack(commons: &Commons, member: &Member) -> anyhow::Result<Parcel> {
    let (chat, handle) = (commons.id.chat(), member.handle.clone());
    let quoted_path = shlex::try_quote(&chat.path().to_string_lossy())?.into_owned();
    let unread = commons.mail_lane.run(move || chat.unread(&handle)).await?;
    let news = match commons.bus.is_running() {
        true => commons.bus.ask(Pending).await.unwrap_or_default(),
        false => Default::default(),
    };
    let (note, position) =
        commons.record.agent(&member.name, |record| (record.owed, record.bus.clone()));

    let team = commons.spec();
    let mut envelope = Envelope::new(&team, &quoted_path, note);
    let fitting = unread.iter().take_while(|message| envelope.add_message(message));
    let messages: Vec<u64> = fitting.map(|message| message.number).collect();
    let bus_events =
        untold(&news, member, &position).take_while(|event| envelope.add_bus_event(event));
    let bus_events = bus_events.cloned().collect();
    let text = envelope.seal(unread.len() - messages.len(), &member.name);
    Ok(Parcel { text, note, messages, bus_events })
}

async fn mark_offered(commons: &Commons, member: &Member, parcel: Parcel) -> anyhow::Result<()> {
    if parcel.note.is_some() {
        commons
            .record
            .edit_agent(&member.name, |record| (record.owed, record.is_mid_turn) = (None, true));
        commons.record.save_soon();
    }
    pass_bus_events(commons, member, &parcel.bus_events);
    if let Some(&last) = parcel.messages.last() {
        let (chat, handle) = (commons.id.chat(), member.handle.clone());
        commons.mail_lane.run(move || chat.offer(&handle, last + 1)).await?;
        commons
            .journal
            .record(Event::Delivered { agent: member.name.clone(), messages: parcel.messages });
    }
    Ok(())
}
