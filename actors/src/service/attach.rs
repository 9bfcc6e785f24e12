//! A person's terminal, joined to a session.

use std::time::Duration;

use nbs_runtime::control::Caller;
use nbs_runtime::holder::Size;

use crate::protocol::{Control, Keyboard, Refusal, Response};
use crate::session::{Frame, Look, PersonTypes, Resize, Screen, View, ViewerLeft};
use crate::team::Member;

/// However fast a program prints, a viewer gets no more than one frame in this time.
const FRAME_TIME: Duration = Duration::from_millis(10);

/// Ends when the viewer leaves, or with `Done` when the session actor does.
pub async fn serve(
    member: &Member,
    size: Size,
    caller: &mut Caller<Control>,
) -> Result<Response, Refusal> {
    let outcome = relay(member, size, caller).await;
    member.session.tell(ViewerLeft);
    outcome.map(|()| Response::Done)
}

async fn relay(member: &Member, size: Size, caller: &mut Caller<Control>) -> Result<(), Refusal> {
    let mut changes = member.session.ask(View).await?;
    member.session.tell(Resize(size));
    let mut shown = Frame::default();
    let mut next_frame = tokio::time::Instant::now();
    loop {
        let changed = async {
            tokio::time::sleep_until(next_frame).await;
            changes.changed().await
        };
        tokio::select! {
            keyboard = caller.receive() => match keyboard {
                Ok(Keyboard::Keys(keys)) => member.session.tell(PersonTypes(keys)),
                Ok(Keyboard::Resize(size)) => member.session.tell(Resize(size)),
                Err(_) => return Ok(()),
            },
            changed = changed => {
                let (Ok(()), Ok(frame)) = (changed, member.session.ask(Look(Screen::paint)).await) else { return Ok(()) };
                if let Some(frame) = frame.filter(|frame| *frame != shown) {
                    shown = frame.clone();
                    next_frame = tokio::time::Instant::now() + FRAME_TIME;
                    if caller.send(&Ok(Response::Frame(frame))).await.is_err() {
                        return Ok(());
                    }
                }
            }
        }
    }
}
