//! Stores the fair-share tree. A *bank* is a group of submitters or of other banks. An *association* is one submitter
//! within one bank, and holds the shares, limits and usage.

use crate::driver::{Json, Row, RowSet, params};
use crate::{Error, Result, Session};
use muster_config::FairShareConfig;
use muster_model::{Association, AssociationUsage, Bank, ShareLimits};
use muster_protocol::{AssociationId, BankId, SubmitterId};
use muster_scheduler::ShareTree;
use muster_validator::Charge;
use std::collections::BTreeMap;

/// The old and new charge of each changed instance, by association.
pub(crate) type Charges = BTreeMap<AssociationId, Vec<(Option<Charge>, Option<Charge>)>>;

#[derive(Clone, Debug)]
pub struct Submitter {
    pub id: SubmitterId,
    pub name: String,
    pub default_bank: BankId,
    /// Whether the submitter may see and change every batch, and request precedence over others' work.
    pub operator: bool,
    /// The storage quota in bytes, or [`Submitter::UNLIMITED`]. `None` means the project's default.
    pub max_storage: Option<u64>,
}

impl Submitter {
    /// The built-in submitter, which stands for the admin.
    pub const PROJECT: SubmitterId = SubmitterId(1);
    pub const UNLIMITED: u64 = i64::MAX.cast_unsigned();
}

const SELECT_ASSOCIATIONS: &str = "SELECT associations.id, name, bank_id, shares, limits, used
    FROM associations JOIN submitters ON submitters.id = submitter_id";

impl Session {
    /// Loads the fair-share tree. With `lock`, no other transaction can charge its associations until this one ends.
    pub async fn share_tree(&self, lock: bool) -> Result<ShareTree> {
        let bank = |row: &Row| {
            let name = row.get("name")?;
            let parent = row.optional("parent_id")?;
            Ok((row.get("id")?, Bank { name, parent, shares: row.get("shares")?, priority: row.get("priority")? }))
        };
        let select = format!("{SELECT_ASSOCIATIONS} WHERE in_tree ORDER BY associations.id");
        let find = if lock { self.dialect().lock(select, "associations") } else { select };
        // Read the banks after the associations, so that no association's bank is missing.
        let banks = self.query("SELECT * FROM banks WHERE NOT removed", params![]);
        let (associations, banks) = tokio::try_join!(biased; self.query(&find, params![]), banks)?;
        let associations = associations.iter().map(read_association).collect::<Result<_>>()?;
        let banks = banks.iter().map(bank).collect::<Result<_>>()?;
        Ok(ShareTree { banks, associations })
    }

    /// Adds a bank, or updates the bank with that name.
    pub async fn store_bank(&mut self, bank: &Bank) -> Result<()> {
        let id = self.reserve("banks", 1).await?;
        let store =
            "INSERT INTO banks (id, name, parent_id, shares, priority) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (name)
            DO UPDATE SET parent_id = excluded.parent_id, shares = excluded.shares, priority = excluded.priority";
        self.execute(store, params![id, &bank.name, bank.parent, bank.shares, bank.priority]).await
    }

    /// Adds a submitter, or updates the submitter with that name.
    pub async fn store_submitter(&mut self, name: &str, default_bank: BankId, operator: bool) -> Result<SubmitterId> {
        let id = self.reserve("submitters", 1).await?;
        let store =
            "INSERT INTO submitters (id, name, default_bank_id, operator) VALUES ($1, $2, $3, $4) ON CONFLICT (name)
            DO UPDATE SET default_bank_id = excluded.default_bank_id, operator = excluded.operator RETURNING id";
        self.query_row(store, params![id, name, default_bank, operator]).await?.get("id")
    }

    pub async fn store_association(
        &mut self,
        submitter: SubmitterId,
        bank: BankId,
        shares: u64,
        limits: &ShareLimits,
    ) -> Result<()> {
        let id = self.reserve("associations", 1).await?;
        let store = "INSERT INTO associations (id, submitter_id, bank_id, shares, limits, caps_running, in_tree)
            VALUES ($1, $2, $3, $4, $5, $6, TRUE) ON CONFLICT (submitter_id, bank_id) DO UPDATE
            SET shares = excluded.shares, limits = excluded.limits, caps_running = excluded.caps_running, in_tree = TRUE,
                removed = FALSE";
        // The column lets a round find out cheaply whether anything limits the jobs in progress.
        let caps_running =
            limits.running_jobs.or(limits.cores).or(limits.gpus).or(limits.exceeded_storage_quota).is_some();
        self.execute(store, params![id, submitter, bank, shares, Json(limits), caps_running]).await?;
        self.bump_queues_revision().await
    }

    pub async fn submitter_named(&mut self, name: &str) -> Result<Option<Submitter>> {
        let row = self.query_one("SELECT * FROM submitters WHERE name = $1 AND NOT removed", params![name]).await?;
        row.as_ref().map(read_submitter).transpose()
    }

    pub async fn submitters(&mut self) -> Result<Vec<Submitter>> {
        self.query("SELECT * FROM submitters WHERE NOT removed ORDER BY id", params![])
            .await?
            .iter()
            .map(read_submitter)
            .collect()
    }

    pub async fn associations_of(&mut self, submitter: SubmitterId) -> Result<BTreeMap<AssociationId, Association>> {
        let find = format!("{SELECT_ASSOCIATIONS} WHERE submitter_id = $1 AND NOT associations.removed");
        self.query(&find, params![submitter]).await?.iter().map(read_association).collect()
    }

    /// Fails if the submitter has been taken out of the association's bank since the caller chose it.
    pub(crate) async fn add_to_share_tree(&mut self, association: AssociationId) -> Result<()> {
        let add = "UPDATE associations SET in_tree = TRUE WHERE id = $1 AND NOT in_tree RETURNING removed";
        match self.query_one(add, params![association]).await? {
            Some(row) if row.get("removed")? => Err(Error::Missing("the submitter, who has just been removed".into())),
            _ => Ok(()),
        }
    }

    pub(crate) async fn has_share_limits(&mut self) -> Result<bool> {
        Ok(self.query_one("SELECT id FROM associations WHERE caps_running LIMIT 1", params![]).await?.is_some())
    }

    /// Locks the associations that are charged, and returns their usage.
    pub(crate) async fn lock_usage(&self, charges: &Charges) -> Result<Vec<(AssociationId, AssociationUsage)>> {
        let select = "SELECT associations.id, used FROM given CROSS JOIN associations WHERE associations.id = given.id";
        let lock = self.dialect().lock_in_order(select, "associations", "associations.id");
        let rows = self.query_set(&lock, RowSet::of_ids(&Vec::from_iter(charges.keys().copied()))).await?;
        rows.iter().map(|row| Ok((row.get("id")?, row.json("used")?))).collect()
    }

    /// Applies the charges to what [`Session::lock_usage`] returned for them, and stores the result.
    pub(crate) async fn charge(
        &mut self,
        mut usage: Vec<(AssociationId, AssociationUsage)>,
        charges: &Charges,
        sharing: &FairShareConfig,
    ) -> Result<()> {
        for (id, used) in &mut usage {
            for &(before, after) in &charges[id] {
                used.replace(before, after, sharing);
            }
        }
        let set = RowSet::of(&usage).key("id", |&(id, _)| id).column("used", |(_, used)| Json(used));
        self.update("associations", set).await
    }
}

pub(crate) fn read_submitter(row: &Row) -> Result<Submitter> {
    Ok(Submitter {
        id: row.get("id")?,
        name: row.get("name")?,
        default_bank: row.get("default_bank_id")?,
        operator: row.get("operator")?,
        max_storage: row.optional("max_storage")?,
    })
}

fn read_association(row: &Row) -> Result<(AssociationId, Association)> {
    let submitter = row.get("name")?;
    let bank = row.get("bank_id")?;
    let shares = row.get("shares")?;
    Ok((row.get("id")?, Association { submitter, bank, shares, limits: row.json("limits")?, used: row.json("used")? }))
}
