//! The link actor's care of mail: one parcel at a time each way.

use actix::prelude::*;
use nbs_store::chat::{Error, Letter, Mirror, Waybill};

use super::Outbound;
use super::link::Link;

#[derive(Default)]
pub enum Outgoing {
    #[default]
    Idle,
    /// The chat is being read, and may have changed since that began.
    Packing {
        is_outdated: bool,
    },
    Sent(Waybill),
}

impl Link {
    pub(super) fn send_mail(&mut self, ctx: &mut Context<Self>) {
        let is_there = self.contact.sighting().is_some();
        let Some(line) = self.line.as_mut().filter(|_| is_there) else { return };
        match &mut line.outgoing {
            Outgoing::Idle => line.outgoing = Outgoing::Packing { is_outdated: false },
            Outgoing::Packing { is_outdated } => return *is_outdated = true,
            Outgoing::Sent(_) => return,
        }
        self.with_mirror(
            ctx,
            |mirror| mirror.pack(),
            |this, parcel, ctx| {
                let Some(line) = &mut this.line else { return };
                match (parcel, std::mem::take(&mut line.outgoing)) {
                    (Some((letters, waybill)), _) => {
                        line.send(Outbound::Mail(letters));
                        line.outgoing = Outgoing::Sent(waybill);
                    }
                    (None, Outgoing::Packing { is_outdated: true }) => this.send_mail(ctx),
                    (None, _) => {}
                }
            },
        );
    }

    pub(super) fn mail_was_stored(&mut self, ctx: &mut Context<Self>) {
        let outgoing = self.line.as_mut().map(|line| std::mem::take(&mut line.outgoing));
        if let Some(Outgoing::Sent(waybill)) = outgoing {
            // The lane keeps order, so the next parcel is packed after this.
            self.with_mirror(ctx, move |mirror| mirror.sign_off(&waybill), |_, (), _| {});
            self.send_mail(ctx);
        }
    }

    pub(super) fn store_mail(&mut self, letters: Vec<Letter>, ctx: &mut Context<Self>) {
        self.with_mirror(
            ctx,
            move |mirror| mirror.unpack(&letters),
            |this, (), _| {
                this.line.iter().for_each(|line| line.send(Outbound::Stored));
            },
        );
    }

    /// `then` is only for the line that the job was for. A failure ends that line, so that the
    /// next one tries again.
    fn with_mirror<T: Send + 'static>(
        &self,
        ctx: &mut Context<Self>,
        job: impl FnOnce(Mirror) -> Result<T, Error> + Send + 'static,
        then: fn(&mut Self, T, &mut Context<Self>),
    ) {
        let (chat, handle) = (self.commons.id.chat(), &self.member.handle);
        let mirror = Mirror { chat, link: handle.clone(), reader: handle.clone() };
        let line = self.line.as_ref().map(|line| line.news);
        let done = self.commons.mail_lane.run(move || job(mirror)).into_actor(self);
        ctx.spawn(done.map(move |outcome, this, ctx| match outcome {
            _ if this.line.as_ref().map(|line| line.news) != line => {}
            Ok(outcome) => then(this, outcome, ctx),
            Err(error) => this.lose(format!("its mail cannot be exchanged: {error}"), ctx),
        }));
    }
}
