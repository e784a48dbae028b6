//! The transaction's row counters tell whether a row may have left the chunk's key range or was inserted elsewhere.
//! Only then is the table scanned for row versions that the transaction has written.
//!
//! A transaction cannot see the old keys of rows that it has updated. So if it updates rows outside the chunk's range,
//! the unread rows are counted before and after the writes.

use batchbox_items::{Chunk, Column, Error, Value};
use serde_json::Value as Json;

use super::{KeyPage, get_integer};
use crate::database::table::quote;
use crate::database::{CONFLICT, Connection, Dialect, Token, tokens};

/// Lists the root of the table `:name` first, and then its partitions and child tables. The last column says whether
/// the role can read their row versions and the server counts their changes.
const TABLE_FAMILY: &str = "WITH RECURSIVE family (oid, depth) AS (
        SELECT coalesce(pg_partition_root(:name::text::regclass), :name::text::regclass)::oid, 0
        UNION ALL SELECT inhrelid, depth + 1 FROM pg_inherits JOIN family ON inhparent = family.oid)
    SELECT family.oid::text AS id, nspname::text AS schema, relname::text AS name,
        relkind IN ('r', 'p') AND current_setting('track_counts')::bool AND (depth > 0
            OR has_table_privilege(family.oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
                AND NOT row_security_active(family.oid)) AS is_usable
    FROM family JOIN pg_class ON pg_class.oid = family.oid JOIN pg_namespace ON pg_namespace.oid = relnamespace
    ORDER BY depth";

/// A visible row version whose transaction is unfinished belongs to this transaction or one of its savepoints.
/// `xmin` has only 32 bits, so its epoch is taken from this transaction's id. The bound above the snapshot excludes
/// frozen rows from before a wraparound.
const IS_OWN_VERSION: &str = "CASE WHEN (batchbox_xmin::text::bigint - (SELECT pg_current_xact_id()::text::bigint))
        & 4294967295 >= 2147483648 THEN false
    ELSE (SELECT CASE WHEN id < horizon THEN pg_xact_status(id::text::xid8) = 'in progress' ELSE id < horizon + 100000 END
        FROM (SELECT own + ((batchbox_xmin::text::bigint - own) & 4294967295) AS id, horizon
            FROM (SELECT pg_current_xact_id()::text::bigint AS own,
                pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS horizon) AS snapshot) AS version) END";

/// The number of rows that other clients may append between the chunk's own, before the table is scanned.
const APPEND_SLACK: i64 = 1000;

/// Counting the unread rows for every chunk takes quadratic time. While more chunks than this are unread, the rows are
/// counted only for the 1st, 2nd, 4th, 8th and so on.
const MAX_RECOUNTED_CHUNKS: i64 = 100;

/// The state of a step that updates rows outside its chunks.
#[derive(Default)]
struct Recount {
    chunk_count: u64,
    unread_count: i64,
    /// Whether `unread_count` is from just before the current chunk's writes.
    is_current: bool,
}

/// The table that holds the reader's key.
pub struct KeyTable {
    /// A subquery named `source`, with the key columns under the reader's names, and `batchbox_xmin`.
    rows: String,
    /// The oids of the table and its descendants, separated by commas.
    family_oids: String,
    /// One sample for each page.
    baseline: Vec<Sample>,
    recount: Option<Recount>,
}

#[derive(Clone, Copy)]
struct Sample {
    /// The number of the table's rows in the page's key range.
    row_count: i64,
    inserted_count: i64,
    updated_count: i64,
    deleted_count: i64,
}

#[derive(PartialEq)]
struct Relation {
    schema: String,
    name: String,
}

impl Relation {
    fn format_name(&self) -> String {
        format!("{}.{}", quote(&self.schema), quote(&self.name))
    }
}

/// What the output of EXPLAIN says about the origin of a query's columns.
#[derive(Default)]
struct Plan {
    output: Vec<String>,
    scans: Vec<Scan>,
    has_append: bool,
}

struct Scan {
    alias: String,
    relation: Relation,
}

struct ColumnOrigin<'a> {
    relation: &'a Relation,
    column: String,
}

impl Plan {
    fn add_node(&mut self, node: &Json) {
        let get_text = |key: &str| node[key].as_str().map(str::to_owned);
        if self.output.is_empty() {
            self.output
                .extend(node["Output"].as_array().into_iter().flatten().filter_map(Json::as_str).map(Into::into));
        }
        if let (Some(alias), Some(schema), Some(name)) =
            (get_text("Alias"), get_text("Schema"), get_text("Relation Name"))
        {
            self.scans.push(Scan { alias, relation: Relation { schema, name } });
        }
        self.has_append |= node["Parent Relationship"] == "Member";
        for child in node["Plans"].as_array().into_iter().flatten() {
            self.add_node(child);
        }
    }

    /// Returns `None` unless `expression` is a column of a scanned table.
    fn find_origin(&self, expression: &str) -> Option<ColumnOrigin<'_>> {
        let mut names = Vec::new();
        for token in tokens(expression, Dialect::Postgres) {
            match token {
                (Token::Word, name) if !name.starts_with(|c: char| c.is_ascii_digit()) => names.push(name.to_owned()),
                (Token::Name(name), _) => names.push(name.replace("\"\"", "\"")),
                (Token::Mark, ".") => {}
                _ => return None,
            }
        }
        let column = names.pop()?;
        let scan = match &names[..] {
            [] if self.scans.len() == 1 => self.scans.first(),
            // The scans of a table's partitions have its alias with a numeric suffix.
            [alias] => [alias.clone(), format!("{alias}_1")]
                .iter()
                .find_map(|alias| self.scans.iter().find(|scan| scan.alias == *alias)),
            _ => None,
        };
        Some(ColumnOrigin { relation: &scan?.relation, column })
    }
}

impl KeyTable {
    /// Returns `None` unless the key consists of columns of one table that the role can read.
    pub fn find(connection: &mut Connection, page: &KeyPage) -> Result<Option<Self>, Error> {
        let explain = format!("EXPLAIN (VERBOSE, FORMAT JSON) {}", page.build_key_query());
        let explained = connection.fetch_rows(&explain, &page.values)?.columns[0].get(0).to_string();
        let explained: Json = serde_json::from_str(&explained).unwrap_or_default();
        let mut plan = Plan::default();
        plan.add_node(&explained[0]["Plan"]);
        let origins = plan.output.iter().take(page.key.len()).map_while(|expression| plan.find_origin(expression));
        let origins: Vec<_> = origins.collect();
        let Some(relation) = origins.first().map(|origin| origin.relation) else { return Ok(None) };
        if origins.len() < page.key.len() || origins.iter().any(|origin| origin.relation != relation) {
            return Ok(None);
        }

        let name = Chunk { len: 1, columns: vec![Column::of("name", Value::Text(&relation.format_name()))] };
        let rows = connection.fetch_rows(TABLE_FAMILY, &name)?;
        let mut oids = Vec::new();
        let mut family = Vec::new();
        for row in 0..rows.len as usize {
            if rows.columns[3].get(row) != Value::Bool(true) {
                return Ok(None);
            }
            let [oid, schema, name] = [0, 1, 2].map(|index| rows.columns[index].get(row).to_string());
            oids.push(oid);
            family.push(Relation { schema, name });
        }
        let is_union = plan.has_append && plan.scans.iter().any(|scan| !family.contains(&scan.relation));
        let Some(root) = family.first().filter(|_| !is_union) else { return Ok(None) };
        let columns = origins.iter().zip(&page.key);
        let columns: String =
            columns.map(|(origin, name)| format!("{} AS {}, ", quote(&origin.column), quote(name))).collect();
        Ok(Some(Self {
            rows: format!("(SELECT {columns}xmin AS batchbox_xmin FROM {}) AS source", root.format_name()),
            family_oids: oids.join(","),
            baseline: Vec::new(),
            recount: None,
        }))
    }

    fn take_sample(&self, connection: &mut Connection, page: &KeyPage) -> Result<Sample, Error> {
        let query = format!(
            "SELECT (SELECT count(*) FROM {} WHERE {}) AS fetched,
                sum(pg_stat_get_xact_tuples_inserted(id))::bigint AS inserted,
                sum(pg_stat_get_xact_tuples_updated(id))::bigint AS updated,
                sum(pg_stat_get_xact_tuples_deleted(id))::bigint AS deleted
             FROM unnest('{{{}}}'::oid[]) AS id",
            self.rows, page.fetched_condition, self.family_oids
        );
        let row = connection.fetch_rows(&query, &page.values)?;
        let [row_count, inserted_count, updated_count, deleted_count] =
            [0, 1, 2, 3].map(|index| get_integer(&row, index));
        Ok(Sample { row_count, inserted_count, updated_count, deleted_count })
    }

    pub fn record_baseline(&mut self, connection: &mut Connection, pages: &[KeyPage]) -> Result<(), Error> {
        self.baseline = pages.iter().map(|page| self.take_sample(connection, page)).collect::<Result<_, _>>()?;
        let Some((recount, last_page)) = self.recount.as_mut().zip(pages.last()) else { return Ok(()) };
        let fetched_count: i64 = self.baseline.iter().map(|sample| sample.row_count).sum();
        recount.chunk_count += 1;
        recount.unread_count -= fetched_count;
        recount.is_current =
            recount.chunk_count.is_power_of_two() || recount.unread_count <= MAX_RECOUNTED_CHUNKS * fetched_count;
        if recount.is_current {
            recount.unread_count = last_page.count_rows(connection, &self.rows, &last_page.unread_condition)?;
        }
        Ok(())
    }

    /// Returns whether the chunk must be repeated, because its check needs a baseline that was not recorded.
    pub fn check(&mut self, connection: &mut Connection, pages: &[KeyPage]) -> Result<bool, Error> {
        let mut removed_count = 0;
        let mut added_count = 0;
        let mut shrunk_page = None;
        let mut changes = None;
        for (page, before) in pages.iter().zip(&self.baseline) {
            let after = self.take_sample(connection, page)?;
            if after.row_count < before.row_count {
                removed_count += before.row_count - after.row_count;
                shrunk_page = Some(page);
            }
            added_count += (after.row_count - before.row_count).max(0);
            changes = Some(Sample {
                row_count: after.row_count,
                inserted_count: after.inserted_count - before.inserted_count,
                updated_count: after.updated_count - before.updated_count,
                deleted_count: after.deleted_count - before.deleted_count,
            });
        }
        let Some((changes, last_page)) = changes.zip(pages.last()) else { return Ok(false) };
        // Another client may have removed the rows, so the scan decides.
        if let Some(page) = shrunk_page.filter(|_| changes.updated_count > 0 && removed_count != changes.deleted_count)
        {
            let moved_keys = self.build_own_key_query(page, &format!("NOT ({})", page.fetched_condition));
            page.refuse_changed_key(connection, &moved_keys)?;
        }
        if changes.inserted_count > 0
            && self.count_safe_inserts(connection, last_page, changes)? < changes.inserted_count
        {
            let unread_keys = format!(
                "{} WHERE ({}) IN ({})",
                last_page.build_key_query(),
                last_page.format_key(),
                self.build_own_key_query(last_page, &last_page.unread_condition)
            );
            last_page.refuse_inserted_key(connection, &unread_keys)?;
        }
        if changes.updated_count == 0 || self.recount.as_ref().is_some_and(|recount| !recount.is_current) {
            return Ok(false);
        }
        let mut own_count = 0;
        for page in pages {
            let condition = format!("({}) AND {IS_OWN_VERSION}", page.fetched_condition);
            own_count += page.count_rows(connection, &self.rows, &condition)?;
        }
        // Each update is then that of a row which was in the chunk's range before.
        if own_count - added_count >= changes.updated_count {
            return Ok(false);
        }
        let Some(recount) = &self.recount else {
            self.recount = Some(Recount::default());
            return Ok(true);
        };
        let growth = last_page.count_rows(connection, &self.rows, &last_page.unread_condition)? - recount.unread_count;
        if (-changes.deleted_count..=changes.inserted_count).contains(&growth) {
            return Ok(false);
        }
        let key = last_page.key.join(", ");
        let message = format!(
            "the number of rows that are unread by the key ({key}) changed by {growth} during the chunk's writes; \
             give the reader a `key` that the step does not change"
        );
        // Another client may be the cause, and then a retry succeeds.
        Err(Error::new(CONFLICT, message))
    }

    /// Returns a query for the keys of the rows that meet `condition` and that this transaction has written.
    fn build_own_key_query(&self, page: &KeyPage, condition: &str) -> String {
        format!("SELECT {} FROM {} WHERE ({condition}) AND {IS_OWN_VERSION}", page.format_key(), self.rows)
    }

    /// Counts the inserted rows that lie past the reader's end, or that replace rows of the page.
    fn count_safe_inserts(&self, connection: &mut Connection, page: &KeyPage, changes: Sample) -> Result<i64, Error> {
        let KeyPage { fetched_condition, unread_condition, .. } = page;
        let order = page.key.iter().map(|name| quote(name) + " DESC").collect::<Vec<_>>().join(", ");
        // A power of two keeps the number of distinct prepared statements small.
        let limit = (4 * changes.inserted_count + APPEND_SLACK).unsigned_abs().next_power_of_two();
        let replaced_condition = if changes.updated_count == 0 { fetched_condition } else { "false" };
        let query = format!(
            "SELECT (SELECT count(*) FROM (SELECT * FROM {} ORDER BY {order} LIMIT {limit}) AS source
                    WHERE NOT ({fetched_condition}) AND NOT ({unread_condition}) AND {IS_OWN_VERSION})
                + (SELECT count(*) FROM ({}) AS replaced)",
            self.rows,
            self.build_own_key_query(page, replaced_condition)
        );
        Ok(get_integer(&connection.fetch_rows(&query, &page.values)?, 0))
    }
}
