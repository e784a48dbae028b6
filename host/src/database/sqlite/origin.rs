//! Finds the table columns that a query's result columns come from.

use std::ffi::{CStr, CString, c_char};

use rusqlite::ffi;

use super::Sqlite;
use crate::database::Statement;

pub struct ColumnOrigin {
    pub table: String,
    pub columns: Vec<String>,
}

impl Sqlite {
    /// Returns `None` unless all result columns of `query` are columns of one table that can have triggers.
    pub fn find_column_origin(&self, query: &Statement) -> Option<ColumnOrigin> {
        let sql = CString::new(query.render(|index| format!("?{}", index + 1))).ok()?;
        let mut tables = Vec::new();
        let mut columns = Vec::new();
        // SAFETY: The handle is open and only this thread uses it. Each name is copied before the statement is
        // finalized. A failed prepare leaves a null statement, which has no columns and may be finalized.
        unsafe {
            let copy =
                |name: *const c_char| (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned());
            let mut statement = std::ptr::null_mut();
            ffi::sqlite3_prepare_v2(self.connection.handle(), sql.as_ptr(), -1, &mut statement, std::ptr::null_mut());
            for index in 0..ffi::sqlite3_column_count(statement) {
                tables.push(copy(ffi::sqlite3_column_table_name(statement, index)));
                columns.push(copy(ffi::sqlite3_column_origin_name(statement, index)));
            }
            ffi::sqlite3_finalize(statement);
        }
        tables.dedup();
        let [Some(table)] = &tables[..] else { return None };
        let is_ordinary = "SELECT 1 FROM pragma_table_list(?1) WHERE schema = 'main' AND type = 'table'";
        self.connection.query_row(is_ordinary, [table], |_| Ok(())).ok()?;
        Some(ColumnOrigin { table: table.clone(), columns: columns.into_iter().collect::<Option<_>>()? })
    }
}
