//! Plans a query over the arriving file and its lookups. No other table, file or URL can be reached from it.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use datafusion::{
    catalog::{CatalogProvider, MemoryCatalogProvider, MemorySchemaProvider, streaming::StreamingTable},
    common::{
        JoinConstraint, SchemaError, plan_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    config::{ConfigOptions, Dialect},
    error::{DataFusionError, Result as Planned},
    execution::{
        SendableRecordBatchStream, SessionState, SessionStateBuilder, SessionStateDefaults, TaskContext,
        context::SQLOptions, runtime_env::RuntimeEnvBuilder,
    },
    logical_expr::LogicalPlan,
    optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction,
    physical_optimizer::{PhysicalOptimizerRule, optimizer::PhysicalOptimizer},
    physical_plan::{
        ExecutionPlan, execute_stream,
        joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec},
        streaming::{PartitionStream, StreamingTableExec},
    },
    prelude::SessionConfig,
};
use tokio::runtime::Runtime;

use super::{arithmetic, dates, rewrite, rows::Rows, stack::on_query_stack, using};
use crate::{
    error::{Error, Result},
    read::{columnar, text::split::MAX_FIELDS},
    report::excerpt,
    table::{Column, Columns, Origin, Query, Recipe, Type, normalise_name},
};

pub const RESULT: &str = "the query's result";
/// What Athena calls the catalog.
const CATALOG: &str = "awsdatacatalog";
/// Stands for the columns that a file may have beyond those that the query names.
const ANY_OTHER: &str = "*";

/// Plans the table's query, if it has one, to find before any file arrives what would fail them all.
pub fn check(recipe: &Recipe) -> Result<()> {
    let Some(query) = &recipe.query else { return Ok(()) };
    on_query_stack(|| Planner::new(recipe, query)?.source_columns().map(drop))
}

pub fn text_column(name: &str) -> Column {
    Column::plain(name, Type::String)
}

pub struct Planner<'a> {
    recipe: &'a Recipe,
    query: &'a Query,
    pub runtime: Runtime,
}

pub struct Plan {
    pub physical: Arc<dyn ExecutionPlan>,
    pub source: Arc<Rows>,
    /// In the order of the query's lookups.
    pub lookups: Vec<Arc<Rows>>,
    pub has_join: bool,
    session: SessionState,
}

impl<'a> Planner<'a> {
    pub fn new(recipe: &'a Recipe, query: &'a Query) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        Ok(Self {
            recipe,
            query,
            runtime: runtime.map_err(|error| Error::service(format!("cannot run SQL: {error}")))?,
        })
    }

    /// The columns that every file must have, once the query is known to fill the table from them.
    pub fn source_columns(&self) -> Result<Columns> {
        let checked = match &self.query.source_columns {
            Some(columns) => {
                self.plan(&columns.all).and_then(|plan| self.check_result(&plan, None)).map(|()| columns.clone())
            }
            None => self.columns_named(),
        };
        checked.map_err(|error| Recipe::blame(self.recipe.name(), error))
    }

    /// With no source table, each name that no lookup has must be a header's.
    fn columns_named(&self) -> Result<Columns> {
        let mut all = vec![text_column(ANY_OTHER)];
        let plan = loop {
            let error = match self.try_plan(&all) {
                Ok(plan) => break plan,
                Err(error) => error,
            };
            match unknown_name(&error).filter(|name| all.iter().all(|column| column.name != *name)) {
                Some(name) if all.len() < MAX_FIELDS => all.push(text_column(name)),
                _ => {
                    let hint = "The columns of `source` are text, so CAST them, or give the files a source table";
                    return Err(
                        unplannable(&error).reworded(|cause| format!("{}. {hint}", cause.trim_end_matches('.')))
                    );
                }
            }
        };
        all.remove(0);
        let has_wildcard = plan.physical.schema().fields().iter().any(|field| field.name() == ANY_OTHER);
        self.check_result(&plan, has_wildcard.then_some(&mut all))?;
        Ok(Columns { first_key: all.len(), all })
    }

    /// What the result lacks is added to `through_wildcard`, if the query passes on any column.
    fn check_result(&self, plan: &Plan, mut through_wildcard: Option<&mut Vec<Column>>) -> Result<()> {
        let (recipe, schema) = (self.recipe, plan.physical.schema());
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

    pub fn plan(&self, source_columns: &[Column]) -> Result<Plan> {
        self.try_plan(source_columns).map_err(|error| unplannable(&error))
    }

    fn try_plan(&self, source_columns: &[Column]) -> Planned<Plan> {
        let source = Rows::new(source_columns);
        let lookups: Vec<_> = self.query.lookups.iter().map(|lookup| Rows::new(&lookup.columns.all)).collect();
        let session = self.session(&source, &lookups)?;
        let mut statement = session.sql_to_statement(&self.query.text, &Dialect::Generic)?;
        rewrite::apply(&mut statement, &self.query.lookups)?;
        let logical = self.runtime.block_on(session.statement_to_plan(statement))?;
        let select_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        select_only.verify_plan(&logical)?;
        if logical.exists(|node| {
            Ok(matches!(node, LogicalPlan::Join(join) if join.join_constraint == JoinConstraint::Using))
        })? {
            return plan_err!("{}", using::ADVICE);
        }
        let has_join = logical.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))?;
        let physical = self.runtime.block_on(session.create_physical_plan(&logical))?;
        Ok(Plan { physical, source, lookups, has_join, session })
    }

    fn session(&self, source: &Arc<Rows>, lookups: &[Arc<Rows>]) -> Planned<SessionState> {
        let catalog = MemoryCatalogProvider::new();
        let lookups = self.query.lookups.iter().map(|lookup| &lookup.name).zip(lookups);
        for (name, rows) in self.query.source_names.iter().map(|name| (name, source)).chain(lookups) {
            let database = catalog.schema(&name.database).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
            let table = StreamingTable::try_new(rows.schema().clone(), vec![rows.clone()])?;
            database.register_table(name.table.clone(), Arc::new(table))?;
            catalog.register_schema(&name.database, database)?;
        }
        // Typing and writing use the other threads, and one partition keeps the file's order.
        let mut config = SessionConfig::new()
            .with_target_partitions(1)
            .with_create_default_catalog_and_schema(false)
            .with_default_catalog_and_schema(CATALOG, &self.recipe.name().database);
        let options = config.options_mut();
        options.sql_parser.parse_float_as_decimal = true;
        options.sql_parser.default_null_ordering = "nulls_last".into();
        options.execution.enable_recursive_ctes = false;
        options.optimizer.join_reordering = false;

        let mut functions = SessionStateDefaults::default_scalar_functions();
        functions.extend(dates::functions(&self.query.result_reading.spelling).chain(arithmetic::sum_functions()));
        let mut rules = PhysicalOptimizer::new().rules;
        rules.insert(0, Arc::new(StreamThroughJoins(source.clone())));
        let session = SessionStateBuilder::new()
            .with_config(config)
            .with_expr_planners(SessionStateDefaults::default_expr_planners())
            .with_scalar_functions(functions)
            .with_aggregate_functions(SessionStateDefaults::default_aggregate_functions())
            .with_window_functions(SessionStateDefaults::default_window_functions())
            .with_analyzer_rules(vec![Arc::new(ResolveGroupingFunction::new()), Arc::new(arithmetic::Coercion)])
            .with_physical_optimizer_rules(rules)
            .build();
        session.catalog_list().register_catalog(CATALOG.into(), Arc::new(catalog));
        Ok(session)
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
    let cause = error.find_root().message().split_whitespace().collect::<Vec<_>>().join(" ");
    Error::usage(format!("the SELECT in hivedrop.sql cannot be planned: {}", excerpt(&cause, 300)))
}

/// The columns of `rows` that each scan of them under `plan` reads.
fn scans(plan: &Arc<dyn ExecutionPlan>, rows: &Rows) -> Vec<Vec<usize>> {
    let mut found = Vec::new();
    // The closure cannot fail.
    let _ = plan.apply(|node| {
        let scan = node.downcast_ref::<StreamingTableExec>();
        if let Some(scan) = scan.filter(|scan| Arc::ptr_eq(scan.partition_schema(), rows.schema())) {
            found.push(
                scan.projection()
                    .as_ref()
                    .map_or_else(|| (0..rows.schema().fields().len()).collect(), |some| some.to_vec()),
            );
        }
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

impl Plan {
    pub fn scans(&self, rows: &Rows) -> Vec<Vec<usize>> {
        scans(&self.physical, rows)
    }

    pub fn used_columns(&self, rows: &Rows) -> BTreeSet<usize> {
        self.scans(rows).into_iter().flatten().collect()
    }

    /// Sorts and groups spill to `folder` beyond `memory`.
    pub fn execute(&self, memory: usize, folder: &Path) -> Planned<SendableRecordBatchStream> {
        let limits = RuntimeEnvBuilder::new().with_memory_limit(memory, 1.0).with_temp_file_path(folder).build_arc()?;
        execute_stream(self.physical.clone(), Arc::new(TaskContext::from(&self.session).with_runtime(limits)))
    }
}

/// A join holds its left side in memory, so the arriving file is moved to the right.
#[derive(Debug)]
struct StreamThroughJoins(Arc<Rows>);

impl PhysicalOptimizerRule for StreamThroughJoins {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Planned<Arc<dyn ExecutionPlan>> {
        let swapped = plan.transform_up(|node| {
            let reads_file: Vec<bool> = node.children().iter().map(|side| !scans(side, &self.0).is_empty()).collect();
            if reads_file != [true, false] {
                Ok(Transformed::no(node))
            } else if let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware) {
                join.swap_inputs(*join.partition_mode()).map(Transformed::yes)
            } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
                join.swap_inputs().map(Transformed::yes)
            } else if let Some(join) = node.downcast_ref::<CrossJoinExec>() {
                join.swap_inputs().map(Transformed::yes)
            } else {
                Ok(Transformed::no(node))
            }
        });
        Ok(swapped?.data)
    }

    fn name(&self) -> &str {
        "stream_through_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
