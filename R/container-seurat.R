# Read and write a Seurat 4 or 5 object. The Python module scmend.r also sources this file.

is_assay5 <- function(assay) {
  inherits(assay, "StdAssay")
}

# Returns the layers of 'layer_type', which is "counts" or "data", including all split layers.
get_seurat_layers <- function(assay, layer_type) {
  if (!is_assay5(assay)) {
    # Seurat 4 and 5 share no accessor for the Assay class.
    layer <- methods::slot(assay, layer_type)
    return(if (ncol(layer)) list(layer) else list())
  }
  layer_names <- grep(paste0("^", layer_type, "(\\.|$)"), SeuratObject::Layers(assay), value = TRUE)
  # LayerData() would treat the name as a regular expression.
  layers <- lapply(layer_names, function(name) {
    layer <- methods::slot(assay, "layers")[[name]]
    dimnames(layer) <- lapply(c("features", "cells"), function(x) methods::slot(assay, x)[[name]])
    layer
  })
  structure(layers, names = layer_names)
}

# Returns the default assay or, if users made an imputation the default to plot it, its source.
get_default_counts_assay <- function(object) {
  name <- SeuratObject::DefaultAssay(object)
  c(get_marker(object, name)[["params"]][["assay"]], name)[1L]
}

read_seurat <- function(object, name, layer_type = "counts") {
  if (is.null(name)) {
    name <- get_default_counts_assay(object)
  }
  assays <- SeuratObject::Assays(object)
  if (length(name) != 1L || !name %in% assays) {
    stop_unknown_assay(name, assays)
  }
  assay <- object[[name]]
  source <- paste("the assay", format_names(name))
  advice <- " Pass the assay of raw counts, such as assay = \"RNA\"."
  if (inherits(assay, "SCTAssay")) {
    stop_without_call(source, " holds SCTransform's corrected values, not counts.", advice)
  }
  layers <- lapply(get_seurat_layers(assay, layer_type), validate_counts)
  if (!length(layers)) {
    stop_without_call(source, " has no ", layer_type, ".", advice)
  }
  list(
    counts = join_layers(layers, assay),
    assay = name,
    source = source,
    cell_metadata = object[[]][colnames(assay), , drop = FALSE],
    gene_metadata = assay[[]],
    feature_types = get_feature_types(assay[[]])
  )
}

join_layers <- function(layers, assay) {
  cells <- unlist(lapply(layers, colnames), use.names = FALSE)
  if (anyDuplicated(cells) || length(cells) != ncol(assay)) {
    stop_without_call(
      "each cell must be in exactly one counts layer; the layers ", format_names(names(layers)),
      " have ", length(cells), " columns for ", ncol(assay), " cells. Rename the layers that are ",
      "not raw counts."
    )
  }
  if (identical(unname(dimnames(layers[[1L]])), list(rownames(assay), colnames(assay)))) {
    return(layers[[1L]])
  }
  joined <- new_joined_layers(layers, rownames(assay), colnames(assay))
  sizes <- vapply(layers, function(x) if (inherits(x, "dgCMatrix")) length(x@x) else Inf, 1)
  if (sum(sizes) < .Machine$integer.max) read_cells(joined, seq_along(cells)) else joined
}

check_seurat_name <- function(name) {
  if (name != make.names(name)) {
    stop_without_call(
      "Seurat would change the name ", format_names(name), ". Use only letters, digits and dots."
    )
  }
}

# Returns the default name that the imputation 'name' already uses. Otherwise returns "latent", or
# "<name>.latent" if "latent" belongs to another result.
get_default_reduction_name <- function(object, name) {
  qualified <- paste0(name, ".latent")
  owned <- intersect(c("latent", qualified), get_owned_fields(object, name)$reductions)
  is_in_use <- "latent" %in% SeuratObject::Reductions(object) && has_marker(object, "latent")
  c(owned, if (is_in_use) qualified else "latent")[1L]
}

check_new_seurat_assay <- function(object, assay, name,
                                   reduction = get_default_reduction_name(object, name)) {
  check_string(reduction, "reduction.name")
  check_seurat_name(name)
  check_seurat_name(reduction)
  if (name == reduction) {
    stop_without_call(
      "the new assay and its reduction must have different names; got ", format_names(name), "."
    )
  }
  check_input_is_kept(name, assay)
  fields <- list(assays = name, reductions = reduction, cell_columns = get_identifier_column(name))
  check_ownership(object, name, fields)
}

store_in_seurat <- function(object, result, assay, name,
                            reduction = get_default_reduction_name(object, name)) {
  source <- object[[assay]]
  imputed <- create_assay(result$values, source, result$is_log)
  gene_summary <- data.frame(result$gene_summary, row.names = rownames(source))
  imputed <- SeuratObject::AddMetaData(imputed, gene_summary)
  variable_features <- SeuratObject::VariableFeatures(source)
  structured <- rownames(source)[gene_summary$structured & gene_summary$filled]
  features <- if (length(variable_features)) variable_features else structured
  if (!is_assay5(imputed)) {
    # The setter would rename features that have underscores.
    methods::slot(imputed, "var.features") <- features
  } else if (length(features)) {
    SeuratObject::VariableFeatures(imputed) <- features
  }
  object <- add_seurat_assay(object, name, imputed, create_imputation_entry(result))
  is_imputed <- colnames(object) %in% colnames(source)
  object[[get_identifier_column(name)]] <- ifelse(is_imputed, result$identifier, NA)
  add_seurat_reduction(object, reduction, result$latent, colnames(source), name, assay)
}

add_seurat_assay <- function(object, name, assay, marker) {
  SeuratObject::Misc(assay, "scmend") <- marker
  SeuratObject::Key(assay) <- create_unique_key(object, name)
  # Seurat 5 warns when an assay has no counts to sum, or replaces one of the other class.
  expected_warnings <- "Layer counts isn't present|No layers found|changing from"
  withCallingHandlers(object[[name]] <- assay, warning = function(warning) {
    if (grepl(expected_warnings, conditionMessage(warning))) {
      invokeRestart("muffleWarning")
    }
  })
  object
}

# FindNeighbors() names its graph after the reduction's assay, and FindClusters() reads the default
# assay's graph. So the reduction belongs to the default assay, whichever it was computed from.
add_seurat_reduction <- function(object, name, embedding, cells, marker, source_assay) {
  key <- create_unique_key(object, name)
  object[[name]] <- SeuratObject::CreateDimReducObject(
    set_embedding_names(embedding, cells, key),
    assay = SeuratObject::DefaultAssay(object), key = key,
    stdev = unname(apply(embedding, 2L, stats::sd)),
    misc = list(scmend = marker, source.assay = source_assay)
  )
  object
}

# AggregateExpression() sums every assay's counts. It skips an Assay that has none, but treats such
# an Assay5 as zeros. So log values are stored in an Assay, or, if they are a DelayedMatrix, in an
# Assay5 together with the observed counts.
create_assay <- function(values, source, is_log) {
  layer_type <- if (is_log) "data" else "counts"
  # Seurat's constructors would turn dense values into a larger, sparse copy, and would rename
  # features that have underscores.
  empty <- create_sparse_matrix(integer(ncol(values) + 1L), integer(), double(), dim(values))
  dimnames(empty) <- list(paste0("feature", seq_len(nrow(values))), colnames(source))
  arguments <- structure(list(empty), names = layer_type)
  if (is_assay5(source) && (!is_log || inherits(values, "DelayedArray"))) {
    assay <- do.call(SeuratObject::CreateAssay5Object, arguments)
    rownames(methods::slot(assay, "features")) <- rownames(source)
    methods::slot(assay, "layers")[[layer_type]] <- values
    return(if (is_log) add_observed_counts(assay, source) else assay)
  }
  assay <- do.call(SeuratObject::CreateAssayObject, arguments)
  rownames(methods::slot(assay, "meta.features")) <- rownames(source)
  if (!identical(dimnames(values), dimnames(source))) {
    dimnames(values) <- dimnames(source)
  }
  for (slot in unique(c(layer_type, "data"))) {
    methods::slot(assay, slot) <- values
  }
  assay
}

# Shares the layers of 'source', without a copy.
add_observed_counts <- function(assay, source) {
  for (name in names(get_seurat_layers(source, "counts"))) {
    for (slot in c("layers", "features", "cells")) {
      methods::slot(assay, slot)[[name]] <- methods::slot(source, slot)[[name]]
    }
  }
  assay
}

# Returns the letters and digits of 'name' as a key, with a numeric suffix if that key is in use.
create_unique_key <- function(object, name) {
  keys <- SeuratObject::Key(object)
  other_keys <- sub("_$", "", keys[names(keys) != name])
  prefix <- sub("^([0-9]|$)", "x\\1", gsub("[^A-Za-z0-9]", "", name))
  paste0(make.unique(c(other_keys, prefix), sep = "")[length(other_keys) + 1L], "_")
}

get_seurat_reductions <- function(object, cells) {
  reduction_names <- as.character(SeuratObject::Reductions(object))
  lapply(structure(reduction_names, names = reduction_names), function(name) {
    embedding <- SeuratObject::Embeddings(object, name)
    embedding[match(cells, rownames(embedding)), , drop = FALSE]
  })
}
