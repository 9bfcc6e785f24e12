//! Reading an assistant's own transcript, for the tokens that it has used and the limits it has met.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use crate::backend::{self, Backend, Logged};
use crate::status::Tokens;
use crate::team::record::Gauge;
use crate::team::{Commons, Member};

/// Takes in whatever is new. The work is queued at once.
pub fn read(commons: &Arc<Commons>, member: &Arc<Member>) -> impl Future<Output = ()> + use<> {
    let shared = (Arc::clone(commons), Arc::clone(member));
    commons.disk_lane.run(move || take_in(&shared.0, &shared.1))
}

/// As [`read`], when no more is to come for now.
pub fn settle(commons: &Arc<Commons>, member: &Arc<Member>) -> impl Future<Output = ()> + use<> {
    let shared = (Arc::clone(commons), Arc::clone(member));
    commons.disk_lane.run(move || {
        take_in(&shared.0, &shared.1);
        shared.0.tell_of_tokens(&shared.1.name);
    })
}

fn take_in(commons: &Commons, member: &Member) {
    let conversation = commons.record.agent(&member.name, |agent| agent.conversation.clone());
    let Some(conversation) = conversation else { return };
    let backend = backend::of(&member.spec().process.program);
    let mut gauges = conversation.gauges.clone();
    let (mut used, mut limited_until) = (Tokens::default(), None);
    for path in conversation.transcript.iter().flat_map(|named| backend.transcripts(named)) {
        gauges.entry(path).or_default();
    }
    for (path, gauge) in &mut gauges {
        // One that cannot be read is read next time.
        let _ = advance(gauge, path, &*backend, &mut used, &mut limited_until);
    }
    if gauges == conversation.gauges {
        return;
    }

    let hold = commons.hold(member);
    let limited_until = limited_until.map(|time| time + commons.stagger(member));
    commons.record.change(|record| {
        let agent = record.agents.entry(member.name.clone()).or_default();
        (agent.tokens, agent.spent) = (agent.tokens + used, agent.spent + used.charged());
        agent
            .conversation
            .iter_mut()
            .filter(|now| now.id == conversation.id)
            .for_each(|now| now.gauges.extend(gauges.clone()));
        agent.limited_until = limited_until.or(agent.limited_until);
        if let Some((outage, until)) = agent.outage.as_mut().zip(limited_until) {
            outage.retry_at = outage.retry_at.max(until);
        }
    });
    commons.charge(&member.name, used);
    if limited_until.is_some() || commons.hold(member) != hold {
        member.reconsider();
    }
}

fn advance(
    gauge: &mut Gauge,
    path: &Path,
    backend: &dyn Backend,
    used: &mut Tokens,
    limited_until: &mut Option<Timestamp>,
) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    // One that was rewritten shorter says nothing new.
    gauge.offset = gauge.offset.min(file.get_ref().metadata()?.len());
    file.seek(SeekFrom::Start(gauge.offset))?;
    let mut line = Vec::new();
    while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        gauge.offset += line.len() as u64;
        match backend.parse_transcript(&line) {
            Some(Logged::Usage { id, tokens }) => {
                let counted =
                    gauge.last.take().filter(|(last, _)| *last == id).map(|(_, tokens)| tokens);
                *used = *used + tokens.beyond(counted.unwrap_or_default());
                gauge.last = Some((id, tokens));
            }
            Some(Logged::LimitedUntil(time)) => *limited_until = Some(time),
            None => {}
        }
        line.clear();
    }
    Ok(())
}
