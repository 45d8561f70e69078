# The ownership rule: a function replaces only what scmend wrote under the same key, with all its
# fields. The Python module scmend.r also sources this file.
#
# Fields are lists of names by slot: assays, reductions, cell_columns, gene_columns and metadata.

# For each function, the elements that identify its metadata entry, and its fields' suffixes.
# Saved objects are recognized by 'elements', so an entry must keep them.
result_layouts <- list(
  impute_sce = list(
    elements = c("params", "fit"),
    suffixes = list(
      assays = "", reductions = "_latent", cell_columns = "_model_id",
      gene_columns = c("_structured", "_differs_by_group", "_own_weight", "_filled")
    )
  ),
  rspr = list(elements = c("sigma", "seed"), suffixes = list(assays = "")),
  split_counts = list(elements = c("keep", "complement"), suffixes = list(assays = "")),
  fill_missing = list(elements = c("report", "seed"), suffixes = list(assays = c("", "_mask"))),
  consensus_clusters = list(
    elements = c("genes", "markers", "table", "cuts"),
    suffixes = list(reductions = ".pca", cell_columns = c("", "_group", "_attached"))
  ),
  project_reference = list(
    elements = c("types", "genes"),
    suffixes = list(reductions = ".scores", cell_columns = c("", "_correlation", "_cluster"))
  ),
  cluster_fit = list(
    elements = c("accuracy", "n.clusters", "seed"), suffixes = list(reductions = "")
  )
)

get_layout_fields <- function(layout, key) {
  c(lapply(layout$suffixes, function(suffix) paste0(key, suffix)), list(metadata = key))
}

# Returns the fields that belong to a metadata entry, or none if scmend did not write the entry.
get_entry_fields <- function(entry, key) {
  is_match <- function(layout) is.list(entry) && all(layout$elements %in% names(entry))
  layout <- Find(is_match, result_layouts)
  if (is.null(layout)) list() else get_layout_fields(layout, key)
}

get_metadata <- function(x) {
  if (is_seurat(x)) methods::slot(x, "misc") else S4Vectors::metadata(x)
}

get_existing_fields <- function(x) {
  if (is_seurat(x)) {
    return(list(
      assays = SeuratObject::Assays(x), reductions = SeuratObject::Reductions(x),
      cell_columns = colnames(x[[]]), metadata = names(get_metadata(x)),
      other = setdiff(names(x), c(SeuratObject::Assays(x), SeuratObject::Reductions(x)))
    ))
  }
  list(
    assays = SummarizedExperiment::assayNames(x),
    reductions = if (is_sce(x)) SingleCellExperiment::reducedDimNames(x),
    cell_columns = colnames(SummarizedExperiment::colData(x)),
    gene_columns = colnames(SummarizedExperiment::rowData(x)),
    metadata = names(get_metadata(x))
  )
}

# Returns the existing fields that scmend wrote under 'key'.
get_owned_fields <- function(x, key) {
  # cbind() concatenates metadata, so a key can have several entries.
  metadata <- get_metadata(x)
  by_entry <- unique(lapply(metadata[names(metadata) %in% key], get_entry_fields, key))
  owned <- if (length(by_entry) == 1L) by_entry[[1L]] else list()
  existing <- get_existing_fields(x)
  owned <- Map(intersect, owned, existing[names(owned)])
  if (is_seurat(x)) {
    # Seurat's assays and reductions carry their own marker.
    owned$assays <- Filter(function(name) has_marker(x, name), intersect(key, existing$assays))
    is_owned <- function(name) {
      has_marker(x, name) && (name %in% owned$reductions || identical(get_marker(x, name), key))
    }
    owned$reductions <- Filter(is_owned, existing$reductions)
    # merge() drops the markers and keeps the identifiers, which start with a checksum.
    if (any(grepl("^[0-9a-f]{8}:", x[[]][[get_identifier_column(key)]]))) {
      owned$cell_columns <- c(owned$cell_columns, get_identifier_column(key))
    }
  }
  owned
}

get_marker <- function(object, name) {
  SeuratObject::Misc(object[[name]])[["scmend"]]
}

has_marker <- function(object, name) {
  !is.null(get_marker(object, name))
}

# Stops if writing 'fields' under 'key' would replace anything else.
check_ownership <- function(x, key, fields) {
  existing <- get_existing_fields(x)
  owned <- get_owned_fields(x, key)
  deletions <- unlist(lapply(names(fields), function(slot) {
    # All of a Seurat object's slots but misc share one namespace.
    is_shared <- is_seurat(x) && slot != "metadata"
    in_use <- if (is_shared) unlist(existing[names(existing) != "metadata"]) else existing[[slot]]
    format_deletion(x, slot, setdiff(intersect(fields[[slot]], in_use), owned[[slot]]))
  }))
  if (length(deletions)) {
    stop_without_call(
      "the object has data that is not marked as scmend's result ", format_names(key), ", and ",
      "would be lost. Choose another name, or delete it from the object x first:\n  ",
      paste(deletions, collapse = "\n  ")
    )
  }
}

check_result_key <- function(x, key, layout) {
  check_ownership(x, key, get_layout_fields(layout, key))
}

format_deletion <- function(x, slot, names) {
  template <- if (is_seurat(x)) {
    if (slot == "metadata") "x@misc[[%s]]" else "x[[%s]]"
  } else {
    switch(slot,
      assays = "assay(x, %s)",
      reductions = "reducedDim(x, %s)",
      cell_columns = "colData(x)[[%s]]",
      gene_columns = "rowData(x)[[%s]]",
      metadata = "metadata(x)[[%s]]"
    )
  }
  sprintf(paste(template, "<- NULL"), encodeString(as.character(names), quote = "\""))
}

# Sets the metadata entry of 'key', and removes the earlier result's fields that this one lacks.
set_metadata_entry <- function(x, key, entry) {
  owned <- get_owned_fields(x, key)
  current <- get_entry_fields(entry, key)
  for (slot in setdiff(names(owned), "metadata")) {
    for (name in setdiff(owned[[slot]], current[[slot]])) {
      x <- remove_field(x, slot, name)
    }
  }
  metadata <- get_metadata(x)
  metadata[utils::tail(which(names(metadata) == key), -1L)] <- NULL
  metadata[[key]] <- entry
  if (is_seurat(x)) methods::slot(x, "misc") <- metadata else S4Vectors::metadata(x) <- metadata
  x
}

remove_field <- function(x, slot, name) {
  if (is_seurat(x) || slot == "cell_columns") {
    x[[name]] <- NULL
  } else if (slot == "assays") {
    SummarizedExperiment::assay(x, name) <- NULL
  } else if (slot == "reductions") {
    SingleCellExperiment::reducedDim(x, name) <- NULL
  } else {
    SummarizedExperiment::rowData(x)[[name]] <- NULL
  }
  x
}
