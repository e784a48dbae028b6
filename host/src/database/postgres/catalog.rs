//! What the server knows of its types and tables.

use std::sync::Arc;

use batchbox_items::{Decimal, Error, Type};

use super::Postgres;
use super::binary::{Binary, MONEY};
use super::description::Description;
use crate::database::fit::{Loss, Slot};
use crate::database::spelling::Spelling;
use crate::database::table::{Field, Table, no_table};
use crate::database::{CHECKPOINT_TABLE, Failed, off_limits};
use crate::repository;

/// What a write to a table checks before its first row.
pub struct TableChecks {
    pub query: String,
    /// That of `query` when the table's fields were read.
    pub description: Arc<Description>,
    pub durability_error: Option<Error>,
}

/// For each of the types `$1` with the modifiers `$2`, or the type that it is a domain over: its name without and
/// with the modifier, whether empty text is a value of it, the equality operator of an extension's type, and whether
/// it is a composite or an array with a field or a domain inside whose modifier rounds a number or a time.
const BASE_TYPES: &str = "WITH RECURSIVE types (n, oid, modifier) AS (
        SELECT n, oid, modifier FROM unnest($1::oid[], $2::int[]) WITH ORDINALITY AS given (oid, modifier, n)
        UNION ALL SELECT n, typbasetype, typtypmod FROM types JOIN pg_type USING (oid) WHERE typtype = 'd')
    SELECT oid, modifier, format_type(oid, -1), format_type(oid, modifier),
        typcategory = 'S' OR EXISTS (SELECT FROM pg_enum WHERE enumtypid = types.oid AND enumlabel = '')
            OR typname IN ('char', 'hstore', 'int2vector', 'ltree', 'oidvector', 'refcursor', 'tsquery', 'tsvector',
                'varbit', 'xml'),
        (SELECT format('OPERATOR(%s.=)', oprnamespace::regnamespace) FROM pg_operator
         WHERE oprname = '=' AND oprleft = types.oid AND oprright = types.oid AND oprnamespace = typnamespace),
        (WITH RECURSIVE nested (oid, modifier) AS (
            SELECT types.oid, -1 UNION SELECT child.* FROM nested JOIN pg_type parent USING (oid), LATERAL (
                SELECT parent.typbasetype, parent.typtypmod WHERE parent.typtype = 'd'
                UNION ALL SELECT parent.typelem, nested.modifier WHERE parent.typcategory = 'A'
                UNION ALL SELECT atttypid, atttypmod FROM pg_attribute WHERE attrelid = parent.typrelid AND attnum > 0
            ) AS child)
         SELECT bool_or(nested.modifier >= 0 AND nested.oid = ANY ('{numeric,time,timetz,timestamp,timestamptz,interval}'::regtype[]))
         FROM nested)
    FROM types JOIN pg_type USING (oid) WHERE typtype <> 'd' ORDER BY n";

/// The name is read as SQL would read it, or else as it is spelt.
const RELATION: &str = r#"SELECT c.oid, format('%I.%I', nspname, relname), relhastriggers OR relkind = 'p',
        relkind IN ('r', 'p') AND NOT relhasrules AND NOT relrowsecurity
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = coalesce(
        to_regclass(CASE WHEN $1 ~ '^(\w+|"[^"]+")(\.(\w+|"[^"]+"))?$' THEN $1 END), to_regclass(quote_ident($1)))"#;

const COLUMNS: &str = "SELECT attname, atttypid, atttypmod, attgenerated, attidentity,
        (SELECT array_position(conkey, attnum) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p'),
        (SELECT oid::regcollation FROM pg_collation WHERE oid = attcollation AND NOT collisdeterministic)
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

const ONE_BYTE: u32 = 18;
const NAME: u32 = 19;
const MONEY_ARRAY: u32 = 791;
const VARCHAR: u32 = 1043;
const TIME: u32 = 1083;
const TIMESTAMP_WITH_ZONE: u32 = 1184;
const INTERVAL: u32 = 1186;
const TIME_WITH_ZONE: u32 = 1266;

/// The arrays of varchar, timestamp, time, timestamptz, interval, numeric and timetz, whose modifiers round or cut.
const ROUNDING_ARRAYS: [u32; 7] = [1015, 1115, 1183, 1185, 1187, 1231, 1270];

/// Returns a condition on the text `value` that holds if the type `declared` would not keep it.
fn build_loss_condition(oid: u32, modifier: i32, base: &str, declared: &str) -> Option<String> {
    match oid {
        // The elements may be in the format of another server's locale, in which the marks mean something else.
        MONEY_ARRAY => Some(
            "CASE WHEN value::money[]::text = value THEN false ELSE value::money[]::numeric[] <> value::numeric[] END"
                .to_owned(),
        ),
        _ if modifier >= 0 && (oid == INTERVAL || ROUNDING_ARRAYS.contains(&oid)) => {
            Some(format!("value::{base} <> value::{declared}"))
        }
        _ => None,
    }
}

/// Returns the same for a type that has such modifiers inside, where no cast can remove them. The stored text must then
/// have the digits of `value`, apart from zeros at the end of a fraction.
fn build_nested_loss_condition(base: &str) -> String {
    let list_digits = |text: &str| {
        format!(r"regexp_replace(regexp_replace({text}, '(\.\d*[1-9])0+(?!\d)|\.0+(?!\d)', '\1', 'g'), '\D', '', 'g')")
    };
    format!("{} <> {}", list_digits("value"), list_digits(&format!("value::{base}::text")))
}

fn number<T: std::str::FromStr + Default>(text: &str) -> T {
    text.parse().unwrap_or_default()
}

impl Postgres {
    fn create_slot(&self, oid: u32, modifier: i32) -> Slot {
        let places = (0..6).contains(&modifier).then_some(modifier as usize);
        let (ty, loses) = match (self.find_binary_format(oid).map(Binary::ty), oid) {
            (_, MONEY) => (Some(Type::Decimal(Some(self.session.money_format.scale))), None),
            // After an offset of 4, the low 11 bits hold the scale with its sign.
            (Some(Type::Decimal(_)), _) if modifier >= 4 => match (modifier - 4) << 21 >> 21 {
                scale @ ..0 => (Some(Type::Decimal(Some(0))), Some(Loss::Tens(scale.unsigned_abs()))),
                scale => {
                    (Some(Type::Decimal(u8::try_from(scale).ok().filter(|&scale| scale <= Decimal::DIGITS))), None)
                }
            },
            (ty @ Some(Type::Timestamp), _) => (ty, places.map(|places| Loss::Below(10_i64.pow(6 - places as u32)))),
            (ty, VARCHAR) if modifier >= 4 => (ty, Some(Loss::TrailingSpaces { length: modifier as usize - 4 })),
            (ty, TIME) => (ty, Some(Loss::TimeOfDay { places: places.unwrap_or(6) })),
            (ty, TIME_WITH_ZONE) => (ty, Some(Loss::Places(places.unwrap_or(6)))),
            (ty, INTERVAL) => (ty, Some(Loss::Interval { is_sql_standard: self.session.has_standard_intervals })),
            (ty, NAME) => (ty, Some(Loss::Bytes(63))),
            (ty, ONE_BYTE) => (ty, Some(Loss::Bytes(1))),
            (ty, _) => (ty, None),
        };
        let spelling = match oid {
            MONEY => Some(Spelling::Money(self.session.money_format.clone())),
            TIMESTAMP_WITH_ZONE if !self.session.is_utc => Some(Spelling::LocalTime),
            _ => None,
        };
        Slot { ty, loses, oid, spelling, ..Slot::default() }
    }

    pub(super) fn find_binary_format(&self, oid: u32) -> Option<Binary> {
        if oid == MONEY { Some(Binary::Money { scale: self.session.money_format.scale }) } else { Binary::of(oid) }
    }

    /// For the parameters of a statement.
    pub(super) fn slots(&mut self, oids: &[u32]) -> Result<Vec<Slot>, Failed> {
        if oids.iter().all(|&oid| self.find_binary_format(oid).is_some()) {
            return Ok(oids.iter().map(|&oid| self.create_slot(oid, -1)).collect());
        }
        self.named_slots(&oids.iter().map(|&oid| (oid, -1)).collect::<Vec<_>>())
    }

    fn named_slots(&mut self, types: &[(u32, i32)]) -> Result<Vec<Slot>, Failed> {
        let (oids, modifiers): (Vec<_>, Vec<_>) =
            types.iter().map(|(oid, modifier)| (oid.to_string(), modifier.to_string())).unzip();
        let [oids, modifiers] = [oids, modifiers].map(|numbers| format!("{{{}}}", numbers.join(",")));
        let bases = self.ask(BASE_TYPES, &[&oids, &modifiers])?;
        Ok(bases
            .into_iter()
            .map(|[oid, modifier, cast, declared, has_blank, equality, has_nested_rounding]| Slot {
                loss_condition: build_loss_condition(number(&oid), number(&modifier), &cast, &declared)
                    .or_else(|| (has_nested_rounding == "t").then(|| build_nested_loss_condition(&cast))),
                cast,
                has_blank: has_blank == "t",
                equality_operator: (!equality.is_empty()).then_some(equality),
                ..self.create_slot(number(&oid), number(&modifier))
            })
            .collect())
    }

    pub(in crate::database) fn table(&mut self, name: &str) -> Result<Table, Failed> {
        let [oid, sql, has_triggers, copies] = self.ask(RELATION, &[name])?.pop().ok_or_else(|| no_table(name))?;
        if sql.split('.').any(|part| part == CHECKPOINT_TABLE || part == repository::SCHEMA) {
            return Err(off_limits().into());
        }
        // Describing it needs no SELECT privilege, and locks the definition that the next queries read.
        let query = format!("SELECT * FROM {sql}");
        self.script("SAVEPOINT definition")?;
        let description = self.describe("", &query)?;
        let durability_error = self.find_durability_error(&oid)?;
        self.table_checks.insert(sql.clone(), TableChecks { query, description, durability_error });

        let columns = self.ask::<7>(COLUMNS, &[&oid])?;
        let slots = self.named_slots(
            &columns.iter().map(|[_, ty, modifier, ..]| (number(ty), number(modifier))).collect::<Vec<_>>(),
        )?;
        // Locks are the evidence of which tables a reader's query accesses, so this one must be released.
        self.script("ROLLBACK TO definition;RELEASE definition")?;
        self.flush()?;
        let fields =
            columns.into_iter().zip(slots).map(|([name, _, _, generated, identity, place, collation], slot)| Field {
                name,
                slot: Slot { nondeterministic_collation: (!collation.is_empty()).then_some(collation), ..slot },
                generated: !generated.is_empty(),
                is_constant: identity == "a",
                key_place: number(&place),
            });
        Ok(Table {
            sql,
            fields: fields.collect(),
            copies: copies == "t",
            has_triggers: has_triggers == "t",
            found: Default::default(),
        })
    }
}
