//! Plans a query over the arriving file and its lookups, once for each definition of its table and header of its files.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use datafusion::{
    common::{JoinConstraint, SchemaError, plan_err, tree_node::TreeNode},
    error::{DataFusionError, Result as Planned},
    execution::{SessionState, context::SQLOptions},
    logical_expr::LogicalPlan,
    physical_plan::{ExecutionPlan, streaming::PartitionStream},
    sql::parser::Statement,
};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use super::{
    condition::Condition,
    engine,
    kept::Kept,
    lineage::{self, LINE},
    prepared::Prepared,
    rows::Rows,
    stack::on_query_stack,
    syntax, using,
};
use crate::{
    error::{Error, Result},
    read::{columnar, text::spans::MAX_FIELDS},
    report::excerpt,
    table::{Column, Columns, Origin, Query, Recipe, Spelling, Type, normalise_name},
};

pub const RESULT: &str = "the query's result";
pub const PATH: &str = "$path";
/// Stands for the columns that a file may have beyond those that the query names.
const ANY_OTHER: &str = "*";

/// Plans the table's query and its condition, to find before any file arrives what would fail them all.
pub fn check(recipe: &Recipe) -> Result<()> {
    Condition::of(recipe)?;
    let Some(query) = &recipe.query else { return Ok(()) };
    on_query_stack(|| Planner::new(recipe, query, false)?.source_columns().map(drop))
}

pub fn text_column(name: &str) -> Column {
    Column::plain(name, Type::String)
}

/// What is known of one definition's query.
struct Known {
    prepared: Prepared,
    source_columns: OnceLock<Result<Columns>>,
    plans: Kept<Vec<String>, Plan>,
    /// Held while the session's tables are one plan's.
    planning: Mutex<()>,
}

pub struct Planner<'a> {
    recipe: &'a Recipe,
    query: &'a Query,
    known: Arc<Known>,
    pub runtime: Runtime,
}

pub struct Plan {
    logical: LogicalPlan,
    pub session: SessionState,
    pub source: Arc<Rows>,
    /// In the order of the query's lookups.
    pub lookups: Vec<Arc<Rows>>,
    pub must_keep_rows: bool,
    /// Whether that is checked line by line. If not, only the totals can be.
    pub is_guarded: bool,
}

/// A plan's operators, which keep state and so serve one file.
pub struct Operators(pub Arc<dyn ExecutionPlan>);

impl<'a> Planner<'a> {
    /// `points_may_group` is the file's, and changes how its text is cast.
    pub fn new(recipe: &'a Recipe, query: &'a Query, points_may_group: bool) -> Result<Self> {
        static DEFINITIONS: Kept<(String, String, bool), Known> = Kept::new();
        let key = (recipe.name().to_string(), recipe.fingerprint(&recipe.source), points_may_group);
        let known = DEFINITIONS.get_or_make(key, || {
            let spelling = Spelling { points_may_group, ..query.result_reading.spelling.clone() };
            let prepared =
                Prepared::new(syntax::parse(&query.text)?, &recipe.name().database, &query.lookups, spelling)
                    .map_err(|why| Recipe::blame(recipe.name(), unplannable(&DataFusionError::Plan(why))))?;
            Ok(Known { prepared, source_columns: OnceLock::new(), plans: Kept::new(), planning: Mutex::default() })
        })?;
        let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).enable_time().build();
        Ok(Self {
            recipe,
            query,
            known,
            runtime: runtime.map_err(|error| Error::service(format!("cannot run SQL: {error}")))?,
        })
    }

    /// The columns that every file must have, once the query is known to fill the table from them.
    pub fn source_columns(&self) -> Result<Columns> {
        let find = || {
            let Some(columns) = &self.query.source_columns else { return self.columns_named() };
            let columns = Columns { all: [&columns.all[..], &self.hidden_columns()].concat(), ..columns.clone() };
            self.check_result(&self.operators(&*self.plan(&columns.all)?)?, None)?;
            Ok(columns)
        };
        self.known.source_columns.get_or_init(find).clone().map_err(|error| Recipe::blame(self.recipe.name(), error))
    }

    fn hidden_columns(&self) -> Vec<Column> {
        let mut hidden = vec![Column { origin: Origin::RunningLine, ..Column::plain(LINE, Type::BigInt) }];
        if self.query.text.to_lowercase().contains(&format!("\"{PATH}\"")) {
            hidden.push(Column { origin: Origin::Path, ..text_column(PATH) });
        }
        hidden
    }

    /// With no source table, each name that no lookup has must be a header's.
    fn columns_named(&self) -> Result<Columns> {
        let mut all = [vec![text_column(ANY_OTHER)], self.hidden_columns()].concat();
        all.extend(self.known.prepared.plain_names.iter().filter(|name| *name != PATH).map(|name| text_column(name)));
        let plan = loop {
            let error = match self.try_plan(&all) {
                Ok(plan) => break plan,
                Err(error) => error,
            };
            match unknown_name(&error).filter(|name| all.iter().all(|column| column.name != *name)) {
                Some(name) if all.len() < MAX_FIELDS => all.push(text_column(name)),
                _ if error.find_root().message().contains("varchar") => {
                    let hint = "The columns of `source` are text, so CAST them, or give the files a source table";
                    return Err(
                        unplannable(&error).reworded(|cause| format!("{}. {hint}", cause.trim_end_matches('.')))
                    );
                }
                _ => return Err(unplannable(&error)),
            }
        };
        all.remove(0);
        let operators = self.operators(&plan)?;
        let has_wildcard = operators.0.schema().fields().iter().any(|field| field.name() == ANY_OTHER);
        self.check_result(&operators, has_wildcard.then_some(&mut all))?;
        Ok(Columns { first_key: all.len(), all })
    }

    /// What the result lacks is added to `through_wildcard`, if the query passes on any column.
    fn check_result(&self, operators: &Operators, mut through_wildcard: Option<&mut Vec<Column>>) -> Result<()> {
        let (recipe, schema) = (self.recipe, operators.0.schema());
        for (index, column) in recipe.columns.iter().enumerate() {
            let name = match &column.origin {
                Origin::OwnName => &column.name,
                Origin::Header(name) => name,
                _ => continue,
            };
            let named = |name| schema.fields().iter().find(|field| normalise_name(field.name()) == name);
            let field = column.names_in_files().into_iter().find_map(named);
            let may_lack = index >= recipe.stored_columns().len() || recipe.key_gives(name);
            let checked = match (field, &mut through_wildcard) {
                (Some(field), _) => columnar::check_type(field.data_type(), column, RESULT),
                (None, _) if may_lack => continue,
                // The file may have any of the names, or none.
                (None, Some(_)) if name.contains('|') || column.is_optional => continue,
                (None, Some(needed)) => {
                    needed.push(text_column(&name.to_lowercase()));
                    continue;
                }
                (None, None) if recipe.may_lack(column) => continue,
                (None, None) => {
                    Err(Error::usage(format!("{RESULT} lacks {name:?}; select it, or name an expression so with AS")))
                }
            };
            checked.map_err(|error| Error::usage(&error.message).in_column(&column.name))?;
        }
        Ok(())
    }

    pub fn plan(&self, source_columns: &[Column]) -> Result<Arc<Plan>> {
        let names = source_columns.iter().map(|column| column.name.clone()).collect();
        self.known.plans.get_or_make(names, || self.try_plan(source_columns).map_err(|error| unplannable(&error)))
    }

    pub fn operators(&self, plan: &Plan) -> Result<Operators> {
        let physical = plan.session.query_planner().create_physical_plan(&plan.logical, &plan.session);
        self.runtime.block_on(physical).map(Operators).map_err(|error| unplannable(&error))
    }

    fn try_plan(&self, source_columns: &[Column]) -> Planned<Plan> {
        let Prepared { statement, session, .. } = &self.known.prepared;
        let source = Rows::new(0, source_columns);
        let lookups: Vec<_> =
            self.query.lookups.iter().zip(1..).map(|(lookup, number)| Rows::new(number, &lookup.columns.all)).collect();
        let logical = {
            let _alone = self.known.planning.lock();
            let lookups = self.query.lookups.iter().map(|lookup| &lookup.name).zip(&lookups);
            engine::show_tables(session, self.query.source_names.iter().map(|name| (name, &source)).chain(lookups))?;
            self.runtime.block_on(session.statement_to_plan(Statement::Statement(statement.clone().into())))?
        };
        let select_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        select_only.verify_plan(&logical)?;
        if logical.exists(|node| {
            Ok(matches!(node, LogicalPlan::Join(join) if join.join_constraint == JoinConstraint::Using))
        })? {
            return plan_err!("{}", using::ADVICE);
        }
        let must_keep_rows =
            self.query.joins_keep_rows && logical.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))?;
        let traced = lineage::trace(logical, must_keep_rows)?;
        let logical = session.optimize(&traced.plan)?;
        Ok(Plan { logical, session: session.clone(), source, lookups, must_keep_rows, is_guarded: traced.is_guarded })
    }
}

fn unknown_name(error: &DataFusionError) -> Option<&str> {
    match error.find_root() {
        DataFusionError::SchemaError(error, _) if let SchemaError::FieldNotFound { field, .. } = &**error => {
            Some(&field.name)
        }
        _ => None,
    }
}

fn unplannable(error: &DataFusionError) -> Error {
    // DataFusion would list every field, and guess at one.
    let cause = match unknown_name(error) {
        Some(name) => format!("there is no column {name:?}, or it is neither grouped nor aggregated"),
        None if error.find_root().message().contains("does not support logical expression") => {
            "a subquery cannot be used there, or refers to the outer row by more than `its_column = …`; write a join"
                .into()
        }
        None => error.find_root().message().split_whitespace().collect::<Vec<_>>().join(" "),
    };
    Error::usage(format!("the SELECT in hivedrop.sql cannot be planned: {}", excerpt(&cause, 300)))
}

impl Operators {
    /// The columns of `rows` that each scan of them reads.
    pub fn scans(&self, rows: &Rows) -> Vec<Vec<usize>> {
        engine::scans(&self.0, |scan| Arc::ptr_eq(scan.partition_schema(), rows.schema()))
    }

    pub fn used_columns(&self, rows: &Rows) -> BTreeSet<usize> {
        self.scans(rows).into_iter().flatten().collect()
    }
}
