//! `muster invitation`: creates and revokes invitations to sign up.

use crate::context::Context;
use crate::output::{self, counted};
use anyhow::Result;
use muster_protocol::units::parse_duration;
use serde::Serialize;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub(crate) enum InvitationCommand {
    /// Print a link that lets people sign up while <invitation_required/> is set. The link cannot be shown again
    #[command(after_help = "Example:\n  muster invitation create --uses 30 --lasts 7d")]
    Create {
        /// How many accounts can be made with the link
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
        uses: u32,
        /// How long the link is valid
        #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_duration)]
        lasts: Duration,
    },
    /// Revoke every invitation
    #[command(after_help = "Example:\n  muster invitation revoke")]
    Revoke,
}

#[derive(Serialize)]
struct NewInvitation<'a> {
    code: &'a str,
    link: &'a str,
    uses: u32,
}

#[derive(Serialize)]
struct RevokedInvitations {
    revoked: u64,
}

impl InvitationCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let InvitationCommand::Create { uses, lasts } = self else {
            let revoked = project.revoke_invitations().await?;
            let text = format!("Revoked {}.", counted(revoked, "invitation"));
            return context.output.result(RevokedInvitations { revoked }, text);
        };
        let (code, link) = project.invite(uses, lasts).await?;
        let sign_up = project.config().site.sign_up;
        let warning = match (sign_up.closed, sign_up.needs_invitation) {
            (true, _) => Some(
                "nobody can use the invitation while <disable_account_creation> is on; turn that off in config.xml",
            ),
            (_, false) => Some("anyone can sign up without an invitation; turn on <invitation_required> in config.xml"),
            _ => None,
        };
        output::warn(warning);
        context.output.result(NewInvitation { code: &code, link: &link, uses }, &link)
    }
}
