//! A person's terminal, joined to a session.

use std::time::Duration;

use nbs_runtime::control::Caller;
use nbs_runtime::holder::Size;
use nbs_runtime::supervisor::Slot;

use crate::protocol::{Control, Keyboard, Refusal, Response};
use crate::session::{Frame, Look, PersonTypes, Resize, Screen, Session, View, ViewerLeft};

/// However fast a program prints, a viewer gets no more than one frame in this time.
const FRAME_TIME: Duration = Duration::from_millis(10);

/// Ends when the viewer leaves, or with `Done` when the session actor does. A viewer with no
/// size only watches.
pub async fn serve(
    session: &Slot<Session>,
    size: Option<Size>,
    caller: &mut Caller<Control>,
) -> Result<Response, Refusal> {
    let outcome = relay(session, size, caller).await;
    session.tell(ViewerLeft);
    outcome.map(|()| Response::Done)
}

async fn relay(
    session: &Slot<Session>,
    size: Option<Size>,
    caller: &mut Caller<Control>,
) -> Result<(), Refusal> {
    let mut changes = session.ask(View).await?;
    changes.mark_changed();
    size.into_iter().for_each(|size| session.tell(Resize(size)));
    let mut shown = Frame::default();
    let mut next_frame = tokio::time::Instant::now();
    loop {
        let changed = async {
            tokio::time::sleep_until(next_frame).await;
            changes.changed().await
        };
        tokio::select! {
            keyboard = caller.receive() => match keyboard {
                Ok(_) if size.is_none() => {}
                Ok(Keyboard::Keys(keys)) => session.tell(PersonTypes(keys)),
                Ok(Keyboard::Resize(size)) => session.tell(Resize(size)),
                Err(_) => return Ok(()),
            },
            changed = changed => {
                let (Ok(()), Ok(frame)) = (changed, session.ask(Look(Screen::paint)).await) else { return Ok(()) };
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
