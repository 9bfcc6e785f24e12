//! The supervisor on its own, as a library: `cargo run --example supervise`.
//!
//! A counter panics. Under `rest_for_one` it comes back with fresh state, and so does the display
//! that was started after it; the clock before it is left alone.

use actix::prelude::*;
use nbs_runtime::supervisor::{Child, Slot, Strategy, Supervisor};

struct Counter {
    name: &'static str,
    total: u32,
}

/// Adds to the total and returns it.
#[derive(Message)]
#[rtype(result = "u32")]
struct Add(u32);

impl Actor for Counter {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        println!("{} started", self.name);
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        println!("{} stopped", self.name);
    }
}

impl Handler<Add> for Counter {
    type Result = u32;

    fn handle(&mut self, Add(amount): Add, _: &mut Context<Self>) -> u32 {
        self.total = self.total.checked_add(amount).expect("the total fits");
        self.total
    }
}

#[actix::main]
async fn main() -> Result<(), MailboxError> {
    let [clock, counter, display] = [Slot::new(), Slot::new(), Slot::new()];
    let child = |name, slot| Child::actor(name, slot, move || Counter { name, total: 0 });
    let _supervisor = Supervisor::new(Strategy::RestForOne)
        .child(child("clock", &clock))
        .child(child("counter", &counter))
        .child(child("display", &display))
        .start();

    for slot in [&clock, &counter, &display] {
        slot.ask(Add(5)).await?;
    }
    counter.tell(Add(u32::MAX));
    display.restarted_after(0).await;

    for (name, slot) in [("clock", &clock), ("counter", &counter), ("display", &display)] {
        println!("{name}: total {}, restarts {}", slot.ask(Add(0)).await?, slot.restarts());
    }
    Ok(())
}
