//! The supervisor with real actors and real panics.

use std::time::Duration;

use actix::prelude::*;
use nbs_runtime::supervisor::{Child, RemoveChild, Slot, Strategy, Supervisor};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Tells the test `+name` when it starts and `-name` when it stops cleanly.
struct Probe {
    name: &'static str,
    tally: u32,
    on_stop: fn() -> Running,
    diary: UnboundedSender<String>,
}

#[derive(Message)]
#[rtype(result = "u32")]
struct Count;

#[derive(Message)]
#[rtype(result = "()")]
struct Panic;

impl Actor for Probe {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        let _ = self.diary.send(format!("+{}", self.name));
    }

    fn stopping(&mut self, _: &mut Context<Self>) -> Running {
        (self.on_stop)()
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        let _ = self.diary.send(format!("-{}", self.name));
    }
}

impl Handler<Count> for Probe {
    type Result = u32;

    fn handle(&mut self, _: Count, _: &mut Context<Self>) -> u32 {
        self.tally += 1;
        self.tally
    }
}

impl Handler<Panic> for Probe {
    type Result = ();

    fn handle(&mut self, _: Panic, _: &mut Context<Self>) {
        panic!("asked to");
    }
}

fn probe(name: &'static str, slot: &Slot<Probe>, diary: &UnboundedSender<String>) -> Child {
    let diary = diary.clone();
    Child::actor(name, slot, move || Probe {
        name,
        tally: 0,
        on_stop: || Running::Stop,
        diary: diary.clone(),
    })
}

async fn expect(diary: &mut UnboundedReceiver<String>, entries: &str) {
    for expected in entries.split(' ') {
        let entry = tokio::time::timeout(Duration::from_secs(20), diary.recv()).await;
        assert_eq!(entry.ok().flatten().as_deref(), Some(expected), "in {entries}");
    }
}

#[actix::test]
async fn a_panic_restarts_the_actor_with_fresh_state() {
    let ((writer, mut diary), [a, b, c]) =
        (unbounded_channel(), [Slot::new(), Slot::new(), Slot::new()]);
    let _top = Supervisor::new(Strategy::RestForOne)
        .child(probe("a", &a, &writer))
        .child(probe("b", &b, &writer))
        .child(probe("c", &c, &writer))
        .start();
    expect(&mut diary, "+a +b +c").await;
    assert_eq!((a.ask(Count).await, b.ask(Count).await), (Ok(1), Ok(1)));

    b.tell(Panic);
    expect(&mut diary, "-c +b +c").await;
    assert_eq!((a.ask(Count).await, b.ask(Count).await), (Ok(2), Ok(1)));
}

#[actix::test]
async fn a_supervisor_past_its_intensity_is_restarted_by_its_own() {
    let ((writer, mut diary), [a, b]) = (unbounded_channel(), [Slot::new(), Slot::new()]);
    let (inner, crasher) = (Slot::new(), a.clone());
    let factory = move || {
        Supervisor::new(Strategy::OneForOne)
            .child(probe("a", &a, &writer))
            .child(probe("b", &b, &writer))
    };
    let top = Supervisor::new(Strategy::OneForOne)
        .child(Child::supervisor("inner", &inner, factory))
        .start();
    expect(&mut diary, "+a +b").await;
    crasher.tell(Panic);
    expect(&mut diary, "+a").await;
    crasher.tell(Panic);
    expect(&mut diary, "-b +a +b").await;
    assert_eq!(inner.restarts(), 1);

    top.send(RemoveChild("inner".into())).await.unwrap();
    expect(&mut diary, "-b -a").await;
    assert!(!inner.is_running());
}

#[actix::test]
async fn an_actor_that_will_not_stop_or_panics_in_stopping_is_dropped() {
    let behaviours: [fn() -> Running; 2] = [|| Running::Continue, || panic!("in stopping")];
    for on_stop in behaviours {
        let ((diary, mut entries), slot) = (unbounded_channel(), Slot::new());
        let factory = move || Probe { name: "a", tally: 0, on_stop, diary: diary.clone() };
        let child = Child::actor("a", &slot, factory).shutdown(Duration::from_millis(10));
        let top = Supervisor::new(Strategy::OneForOne).child(child).start();
        expect(&mut entries, "+a").await;
        top.send(RemoveChild("a".into())).await.unwrap();
        assert!(!slot.is_running());
        assert_eq!(entries.recv().await, None);
    }
}
