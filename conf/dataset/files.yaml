_target_: kgframework.data.load.files
path: null  # one file to be split, or a folder of train, valid and test files
format: null  # tuples, triples, statements, json, table, rdf or wikidata; null recognises it where there is no doubt
columns: null  # a name for each column in order: subject, relation, object, _ to leave it out, or a role
ignore: null  # columns or keys to leave out, by name
missing: null  # the words that mean an empty cell of a table; null for the usual ones, and '' for none
lists: null  # the character that parts several values in one cell
valid: 0.1  # the shares to hold out where no file does
test: 0.1
seed: 0  # of the split, which stays the same when the run's seed changes
labels: null  # a file with a name and its display name on each row
relation_labels: null  # the same for relations, where they are numbered as entities are
