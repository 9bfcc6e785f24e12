//! Answering an assistant's hook: following its conversation, carrying its mail, holding its work.

use std::sync::Arc;
use std::time::Duration;

use nbs_runtime::control::Caller;
use nbs_store::bus::Event as BusEvent;
use nbs_store::chat::{Chat, Edition};
use nbs_store::identity::Letter;

use super::backlog::untold;
use super::envelope::Envelope;
use super::{Hooked, is_notice, meter};
use crate::agent::Wish;
use crate::backend::{self, Answer, Hook, Moment, Tool};
use crate::events::Event;
use crate::mail::{Move, is_for_hire};
use crate::protocol::{Control, Response};
use crate::team::record::{Conversation, Note};
use crate::team::{Commons, Hold, Member, Receipt};

/// A hook that Escape has not ended by now, as a subagent's, is answered after all.
const HALT_PATIENCE: Duration = Duration::from_secs(30);

/// Mail on its way to a model.
#[derive(Default)]
struct Parcel {
    text: String,
    note: Option<Note>,
    /// The numbers of the messages from each chat.
    messages: Vec<(Chat, Edition, Vec<u64>)>,
    letters: Vec<i64>,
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
    *member.last_hook.lock() = Some((hook.name.clone(), jiff::Timestamp::now()));
    follow_conversation(commons, member, &hook).await;
    let render = |answer: Answer| backend.answer_hook(&hook, answer);
    match &hook.moment {
        Moment::Prompt(text) => {
            let earlier = std::mem::replace(&mut *member.last_turn.lock(), hook.turn.clone());
            let joins_a_turn = earlier.is_some() && earlier == hook.turn;
            let is_held = commons.hold(member).is_some();
            let has_mail = !is_held
                && deliver(commons, member, caller, |text| render(Answer::Context(text))).await?;
            if !has_mail && is_notice(text) && !joins_a_turn {
                print(caller, render(Answer::Cancel("[nbs] There is no mail after all."))).await?;
            }
            member.sidecar.tell(Hooked::Prompt);
        }
        Moment::BeforeTool(tool) => {
            let hold = before_tool(commons, member, *tool).await;
            member.sidecar.tell(Hooked::Tool);
            if hold.is_some() && !backend.can_halt() {
                member.sidecar.tell(Hooked::Halt);
                if tokio::time::timeout(HALT_PATIENCE, caller.receive::<()>()).await.is_ok() {
                    return Ok(());
                }
            }
            let answer = match hold {
                Some(hold) => Some(render(Answer::Halt(&format!(
                    "[nbs] Stop here: {hold}. You will be told when to carry on."
                )))),
                None => {
                    let cwd = &member.spec().process.cwd;
                    let files: Vec<_> = hook.edits.iter().map(|file| cwd.join(file)).collect();
                    match commons.refusal_to_edit(&member.name, &files) {
                        Some(why) => Some(render(Answer::Refuse(&why))),
                        None => (*tool == Tool::Harmless).then(|| render(Answer::Allow)),
                    }
                }
            };
            if let Some(answer) = answer {
                print(caller, answer).await?;
            }
        }
        Moment::AfterTool
        | Moment::AfterSubagentTool
        | Moment::AfterFailedTool
        | Moment::AfterDelegation => {
            let (brake, delegations) = commons.record.change_agent(&member.name, |agent| {
                if hook.moment == Moment::AfterDelegation {
                    agent.delegations = agent.delegations.saturating_sub(1);
                }
                (agent.brake, agent.delegations)
            });
            member.sidecar.tell(Hooked::Tool);
            // Two agents could otherwise answer each other for ever within one turn each.
            if hook.moment == Moment::AfterTool
                && delegations == 0
                && commons.hold(member).is_none()
                && brake.delay().is_zero()
            {
                deliver(commons, member, caller, |text| render(Answer::Context(text))).await?;
            }
        }
        Moment::Subagent(transcript) => commons.record.change_agent(&member.name, |agent| {
            if let Some(conversation) = &mut agent.conversation {
                conversation.gauges.entry(transcript.clone()).or_default();
            }
        }),
        Moment::Forgot => {
            let shared = (Arc::clone(commons), Arc::clone(member));
            commons.mail_lane.run(move || shared.0.settle_mail(&shared.1, Receipt::Lost)).await;
        }
        Moment::Other => {}
    }
    Ok(())
}

/// For `nbs-mail`, which is how a CLI with no hooks gets its mail.
pub async fn serve_fetch(
    commons: &Arc<Commons>,
    member: &Arc<Member>,
    caller: &mut Caller<Control>,
) -> anyhow::Result<()> {
    let briefing = member.dir.join(backend::UNREAD_BRIEFING);
    if let Ok(text) = std::fs::read_to_string(&briefing) {
        print(caller, text).await?;
        let _ = std::fs::remove_file(briefing);
    }
    if let Some(hold) = commons.hold(member) {
        let text =
            format!("[nbs] Your mail is held: {hold}. End your turn; you will be told of it.\n");
        return Ok(print(caller, text).await?);
    }
    deliver(commons, member, caller, str::to_owned).await?;
    member.sidecar.tell(Hooked::Prompt);
    Ok(())
}

/// Returns the reason why the tool may not run, if there is one.
async fn before_tool(commons: &Arc<Commons>, member: &Arc<Member>, tool: Tool) -> Option<Hold> {
    let measured = meter::read(commons, member);
    if commons.spec().token_budget.or(member.spec().care.token_budget).is_some() {
        measured.await;
    }
    let before = commons.hold(member);
    // The brake holds mail, not work.
    let hold = before.filter(|hold| *hold != Hold::Brake);
    commons.record.change_agent(&member.name, |agent| {
        if hold.is_some() {
            return agent.owed = Some(Note::Resumed);
        }

        agent.delegations += u32::from(tool == Tool::Delegation);
        match tool {
            Tool::Work | Tool::Delegation => agent.brake.release(),
            Tool::Harmless | Tool::Talk => agent.brake.talked(),
        }
    });
    if matches!(tool, Tool::Work | Tool::Delegation) {
        member.note_work_done();
        commons.note_work_by(&member.name);
    }
    if commons.hold(member) != before {
        member.reconsider();
    }
    hold
}

async fn follow_conversation(commons: &Arc<Commons>, member: &Arc<Member>, hook: &Hook) {
    let Some(id) = &hook.conversation else { return };
    let known = commons.record.agent(&member.name, |agent| {
        agent.conversation.as_ref().map(|it| (it.id == *id, it.transcript.is_some()))
    });
    match known {
        Some((true, true)) => return,
        Some((true, false)) => {}
        None | Some((false, _)) => {
            meter::read(commons, member).await;
            commons.set_conversation(&member.name, Some(id.clone()));
        }
    }
    commons.record.change_agent(&member.name, |agent| {
        agent.conversation.get_or_insert_with(|| Conversation::new(id.clone())).transcript =
            hook.transcript.clone();
    });
}

/// Returns once the hook has printed it.
async fn print(caller: &mut Caller<Control>, output: String) -> std::io::Result<()> {
    caller.send(&Ok(Response::HookOutput(output))).await?;
    caller.receive().await
}

/// Says whether there was anything to deliver.
async fn deliver(
    commons: &Arc<Commons>,
    member: &Arc<Member>,
    caller: &mut Caller<Control>,
    render: impl FnOnce(&str) -> String,
) -> anyhow::Result<bool> {
    let _one_at_a_time = member.delivery.lock().await;
    let parcel = pack(commons, member).await;
    if parcel.text.is_empty() {
        return Ok(false);
    }
    // Until the hook has printed it, the mail is still unread.
    print(caller, render(&parcel.text)).await?;
    commons.record.change_agent(&member.name, |agent| {
        agent.owed.take_if(|owed| Some(*owed) == parcel.note);
        agent.is_mid_turn = true;
        agent.brake.delivered();
        agent.bus_confirmed.get_or_insert_with(|| agent.bus.clone());
    });
    commons.pass_bus_events(&member.name, &parcel.bus_events);
    if !parcel.letters.is_empty() {
        let (reader, offer) = (Arc::clone(member), Move::OfferLetters(parcel.letters));
        commons.mail_lane.run(move || reader.move_in(&reader.store_dir, offer)).await;
    }
    for (chat, edition, messages) in parcel.messages {
        let Some(&last) = messages.last() else { continue };
        let (is_own, reader) = (chat.path() == commons.id.chat().path(), Arc::clone(member));
        let offer = Move::Offer { end: last + 1, edition };
        commons.mail_lane.run(move || reader.move_in(chat.path(), offer)).await;
        if is_own {
            commons.journal.record(Event::Delivered { agent: member.name.clone(), messages });
        }
    }
    Ok(true)
}

async fn pack(commons: &Arc<Commons>, member: &Arc<Member>) -> Parcel {
    let (inbox, reader) = (member.inbox.lock().clone(), Arc::clone(member));
    let read = move || {
        let chats: Vec<_> = reader.inbox.lock().open_chats().map(|(at, _)| Chat::at(at)).collect();
        // A chat that cannot be read holds up no other; its actor logs the cause.
        let read =
            |chat: Chat| Some((chat.edition().ok()?, chat.unread(&reader.handle).ok()?, chat));
        chats.into_iter().filter_map(read).collect()
    };
    let unread: Vec<_> = commons.mail_lane.run(read).await;
    let (note, position) =
        commons.record.agent(&member.name, |agent| (agent.owed, agent.bus.clone()));

    let (team, own_chat) = (commons.spec(), commons.id.chat());
    let mut envelope = Envelope::new(&team, &own_chat, note);
    if note == Some(Note::Restarted) {
        let (shared, name) = (Arc::clone(commons), member.name.clone());
        let holdings = commons.mail_lane.run(move || shared.holdings_of(&name)).await;
        holdings.iter().for_each(|holdings| envelope.add_holdings(holdings));
    }
    let (mut messages, mut left_out) = (Vec::new(), 0);
    for (edition, mut unread, chat) in unread {
        if member.spec().assignment.is_some() {
            unread.retain(|message| is_for_hire(&message.mentions(), &member.name));
        }
        let fitting = unread.iter().take_while(|message| envelope.add_message(&chat, message));
        let numbers: Vec<u64> = fitting.map(|message| message.number).collect();
        left_out += unread.len() - numbers.len();
        messages.push((chat, edition, numbers));
    }
    let waiting = letters_for(commons, member).await;
    let fitting = waiting.iter().take_while(|letter| envelope.add_letter(letter));
    let letters: Vec<i64> = fitting.map(|letter| letter.id).collect();
    left_out += waiting.len() - letters.len();
    let mut bus_events: Vec<BusEvent> = untold(&inbox, &member.name, &position).cloned().collect();
    bus_events.sort_by_key(|event| event.micros);
    let fitting = bus_events.iter().take_while(|event| envelope.add_bus_event(event)).count();
    left_out += bus_events.drain(fitting..).len();
    Parcel { text: envelope.seal(left_out), note, messages, letters, bus_events }
}

/// A store that cannot be read holds up no chat; its actor logs the cause.
async fn letters_for(commons: &Commons, member: &Arc<Member>) -> Vec<Letter> {
    if member.identity().is_none() {
        return Vec::new();
    }
    let reader = Arc::clone(member);
    let read = move || {
        let is_open = reader.takes_letters(&reader.inbox.lock());
        is_open.then(|| reader.letters().ok()).flatten().unwrap_or_default()
    };
    commons.mail_lane.run(read).await
}
