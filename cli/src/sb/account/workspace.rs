//! `sb workspace`: workspaces, and who is in them.

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use jiff::SignedDuration;
use nbs_actors::home::{Home, WORKSPACE_VARIABLE};
use nbs_store::accounts::{
    Archive, ChangeRole, Create, Email, Invite, Kind, Leave, ListMembers, ListWorkspaces, Member,
    Membership, RemoveMember, Role, Workspace,
};

use super::{Desk, EXIT_CODES, conclude, date, lifetime, one_of, remark, say};
use crate::failure::Outcome;
use crate::sb::rows::{self, Cell, plain, quiet};
use crate::serve::refuse_agents;
use crate::tools::Run;

/// Keep identities, memory, inboxes and teams apart, and share them with other people
#[derive(Parser)]
#[command(name = "nbs-workspace", version, after_help = EXIT_CODES)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List your workspaces
    List {
        /// Only those of this type
        #[arg(long = "type", value_name = "TYPE", value_parser = one_of::<Kind>(Kind::WORDS))]
        kind: Option<Kind>,
        /// Archived ones too
        #[arg(long)]
        all: bool,
        /// One JSON object on each line
        #[arg(long)]
        json: bool,
    },
    /// Make a workspace, with you as an owner
    Create {
        /// What people call it
        name: String,
        /// A label, by which to list it
        #[arg(long = "type", value_name = "TYPE", default_value = "team", value_parser = one_of::<Kind>(Kind::WORDS))]
        kind: Kind,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// What commands call it [default: made from the name]
        #[arg(long)]
        slug: Option<String>,
        /// Make it the active one
        #[arg(long = "use")]
        activate: bool,
    },
    /// Choose this machine's active workspace
    Use(Named),
    /// Print the active workspace's id
    Current,
    /// Print a one-time link for you to pass on. No mail is sent.
    Invite {
        #[command(flatten)]
        named: Named,
        /// Whom it is for
        email: Email,
        /// What they may do. An admin or owner can run commands on the host.
        #[arg(long, default_value = "member", value_parser = one_of::<Role>(Role::WORDS))]
        role: Role,
        /// How long the link lasts
        #[arg(long, value_name = "TIME", default_value = "7d", value_parser = lifetime)]
        expires: SignedDuration,
    },
    /// List a workspace's members and, for an admin, its open invitations
    Members {
        /// Its id or slug [default: the active one]
        workspace: Option<String>,
        /// One JSON object on each line
        #[arg(long)]
        json: bool,
    },
    /// Change a member's role
    Role {
        #[command(flatten)]
        named: Named,
        /// Their name or email
        member: String,
        /// Their new role
        #[arg(value_parser = one_of::<Role>(Role::WORDS))]
        role: Role,
    },
    /// Remove a member, or withdraw an invitation
    Remove {
        #[command(flatten)]
        named: Named,
        /// Their name or email
        member: String,
    },
    /// Give up your own membership
    Leave(Named),
    /// Hide a workspace, and have the server keep it from changing. Nothing is deleted.
    Archive(Named),
    /// Bring an archived workspace back
    Unarchive(Named),
}

#[derive(Args)]
struct Named {
    /// The workspace's id or slug
    workspace: String,
}

impl Run for Command {
    fn run(self) -> Outcome {
        conclude(self.action.run(&Home::from_environment()?))
    }
}

impl Action {
    fn run(self, home: &Home) -> Result<()> {
        let desk = Desk::open(home)?;
        let find = |named: Named| desk.find(Some(named.workspace));
        match self {
            Self::Current => say(home.workspace()?.as_str())?,
            Self::List { kind, all, json } => list(&desk, kind, all, json)?,
            Self::Create { name, kind, description, slug, activate } => {
                let workspace = desk.ask(Create { name, kind, description, slug })?;
                say(format!("Created {} ({}).", workspace.slug, workspace.id))?;
                activate.then(|| choose(home, &workspace)).transpose()?;
            }
            Self::Use(named) => choose(home, &find(named)?)?,
            Self::Invite { named, email, role, expires } => {
                invite(&desk, &find(named)?, Invite { email, role, lifetime: expires })?;
            }
            Self::Members { workspace, json } => {
                let members = desk.ask_in(&desk.find(workspace)?.id, ListMembers)?;
                match json {
                    true => rows::print_json(members)?,
                    false => rows::print(rows::columns(members.iter().map(member_row).collect()))?,
                }
            }
            Self::Role { named, member, role } => {
                desk.ask_in(&find(named)?.id, ChangeRole { member: member.clone(), role })?;
                say(format!("{member} now has the role {role}."))?;
            }
            Self::Remove { named, member } => {
                desk.ask_in(&find(named)?.id, RemoveMember { member: member.clone() })?;
                say(format!("Removed {member}."))?;
            }
            Self::Leave(named) => {
                let workspace = find(named)?;
                desk.ask_in(&workspace.id, Leave)?;
                depart(&desk, &workspace, "Left")?;
            }
            Self::Archive(named) => {
                let workspace = desk.ask_in(&find(named)?.id, Archive { archived: true })?;
                depart(&desk, &workspace, "Archived")?;
            }
            Self::Unarchive(named) => {
                let workspace = desk.ask_in(&find(named)?.id, Archive { archived: false })?;
                say(format!("Brought back {}.", workspace.slug))?;
            }
        }
        Ok(())
    }
}

fn list(desk: &Desk, kind: Option<Kind>, with_archived: bool, as_json: bool) -> Result<()> {
    let mut memberships = desk.ask(ListWorkspaces)?;
    memberships.retain(|Membership { workspace, .. }| {
        (with_archived || !workspace.is_archived) && kind.is_none_or(|it| it == workspace.kind)
    });
    if as_json {
        return Ok(rows::print_json(memberships)?);
    }
    // This list is the way out of a damaged choice.
    let active = desk.home.workspace().ok();
    let row = |Membership { workspace, role }| {
        let mark = if Some(&workspace.id) == active.as_ref() { "*" } else { " " };
        let archived = if workspace.is_archived { ", archived" } else { "" };
        vec![
            format!("{mark} {}", plain(workspace.slug)).into(),
            plain(workspace.name),
            plain(format!("{}{archived}", workspace.kind)),
            plain(role.as_str()),
            quiet(workspace.id.as_str()),
            quiet(workspace.description.unwrap_or_default()),
        ]
    };
    Ok(rows::print(rows::columns(memberships.into_iter().map(row).collect()))?)
}

fn choose(home: &Home, workspace: &Workspace) -> Result<()> {
    refuse_agents(home)?;
    workspace.require_live()?;
    home.activate_workspace(&workspace.id)?;
    if home.workspace().ok().as_ref() != Some(&workspace.id) {
        remark(format!(
            "warning: {WORKSPACE_VARIABLE} keeps this shell in another\nhelp: unset it"
        ))?;
    }
    Ok(say(format!("Using {}.", workspace.slug))?)
}

fn invite(desk: &Desk, workspace: &Workspace, invite: Invite) -> Result<()> {
    let (email, role) = (invite.email.clone(), invite.role);
    let link = desk.ask_in(&workspace.id, invite)?;
    if workspace.kind == Kind::Personal {
        remark(
            "warning: they will see all memory and mail of a personal workspace\nhelp: `sb workspace create` makes one to share",
        )?;
    }
    let end = date(link.expires_at);
    remark(format!("Pass this on to {email}. Whoever uses it first, by {end}, joins as {role}."))?;
    Ok(say(link.url)?)
}

fn depart(desk: &Desk, workspace: &Workspace, verb: &str) -> Result<()> {
    say(format!("{verb} {}.", workspace.slug))?;
    if desk.home.active_workspace()? == workspace.id
        && let Some(next) = desk.settle()?
    {
        say(format!("Using {}.", next.workspace.slug))?;
    }
    Ok(())
}

fn member_row(member: &Member) -> Vec<Cell> {
    let role = plain(member.role().as_str());
    match member {
        Member::Joined { user, .. } => {
            let email = user.email.as_ref().map_or("(the host's user)", Email::as_str);
            vec![plain(user.name.as_str()), plain(email), role]
        }
        Member::Invited { email, expires_at, .. } => {
            let note = format!("invited, until {}", date(*expires_at));
            vec![plain("-"), plain(email.as_str()), role, quiet(note)]
        }
    }
}
