BEGIN TRANSACTION;
CREATE TABLE neuralcf_cells (
	cell BIGINT NOT NULL, 
	day BIGINT NOT NULL, 
	placement TEXT NOT NULL, 
	trial TEXT NOT NULL, 
	arm TEXT NOT NULL, 
	cohort BIGINT NOT NULL, 
	offered BIGINT NOT NULL, 
	PRIMARY KEY (cell)
);
CREATE TABLE neuralcf_credited (
	position INTEGER NOT NULL, 
	cell BIGINT NOT NULL, 
	visitor BIGINT NOT NULL, 
	list BIGINT NOT NULL, 
	feedback TEXT NOT NULL, 
	PRIMARY KEY (position)
);
CREATE TABLE neuralcf_deletions (
	digest TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	time BIGINT, 
	PRIMARY KEY (digest, position)
);
INSERT INTO "neuralcf_deletions" VALUES('5bd66be4cc7efae62e8936993a7ca0c5',6,1798726030873820);
INSERT INTO "neuralcf_deletions" VALUES('d633a8a94167aa6e9f2062ad4e66178a',6,NULL);
INSERT INTO "neuralcf_deletions" VALUES('aadcc956eeec65cb2219b7fac0cb4106',7,1798726030904657);
CREATE TABLE neuralcf_events (
	position INTEGER NOT NULL, 
	item TEXT NOT NULL, 
	user_id TEXT, 
	session TEXT, 
	id TEXT, 
	time BIGINT NOT NULL, 
	event TEXT, 
	rating DOUBLE, 
	quantity DOUBLE, 
	weight DOUBLE, 
	context TEXT, 
	list_id TEXT, 
	PRIMARY KEY (position)
);
INSERT INTO "neuralcf_events" VALUES(2,'x-1',NULL,'s','e1',1798726029820942,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "neuralcf_events" VALUES(4,'put','new','s',NULL,1798726030830403,'like',NULL,NULL,NULL,'{"page": "home"}',NULL);
CREATE TABLE neuralcf_items (
	item TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	cells JSON NOT NULL, 
	is_removed BOOLEAN NOT NULL, 
	time BIGINT NOT NULL, 
	PRIMARY KEY (item)
);
INSERT INTO "neuralcf_items" VALUES('put',1,'{"title": "A put item", "shelf": "A"}',0,1798726029768162);
INSERT INTO "neuralcf_items" VALUES('x-2',5,'{}',1,1798726030838669);
CREATE TABLE neuralcf_lists (
	id TEXT NOT NULL, 
	time BIGINT NOT NULL, 
	user_id TEXT, 
	session TEXT, 
	placement TEXT NOT NULL, 
	trial TEXT NOT NULL, 
	arm TEXT NOT NULL, 
	model_id TEXT NOT NULL, 
	source TEXT NOT NULL, 
	item_ids TEXT NOT NULL, 
	picked_by TEXT, 
	PRIMARY KEY (id)
)
 WITHOUT ROWID

;
CREATE TABLE neuralcf_members (
	cohort BIGINT NOT NULL, 
	visitor BIGINT NOT NULL, 
	day BIGINT NOT NULL, 
	PRIMARY KEY (cohort, visitor)
)
 WITHOUT ROWID

;
CREATE TABLE neuralcf_models (
	model_id TEXT NOT NULL, 
	time BIGINT NOT NULL, 
	PRIMARY KEY (model_id)
);
INSERT INTO "neuralcf_models" VALUES('b64b8ffb4a4a1146',1798726029146453);
CREATE TABLE neuralcf_shown (
	cell BIGINT NOT NULL, 
	item BIGINT NOT NULL, 
	PRIMARY KEY (cell, item)
)
 WITHOUT ROWID

;
CREATE TABLE neuralcf_store (
	version INTEGER NOT NULL, 
	store_id TEXT NOT NULL, 
	salt TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	edited_at BIGINT DEFAULT '0' NOT NULL, 
	sample_items JSON NOT NULL, 
	credited_to BIGINT DEFAULT '0' NOT NULL
);
INSERT INTO "neuralcf_store" VALUES(1,'5f8bae6dbccac65b','41dba47e69e7109aeff29e4843a41cec',7,7,'["x-0", "x-1", "x-2", "x-3", "x-4", "x-5", "x-6", "x-7", "y-0", "y-1", "y-2", "y-3", "y-4", "y-5", "y-6", "y-7", "z-0", "z-1", "z-2", "z-3", "z-4", "z-5", "z-6", "z-7"]',0);
CREATE TABLE neuralcf_trials (
	id TEXT NOT NULL, 
	design TEXT NOT NULL, 
	log_schema TEXT NOT NULL, 
	time BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE neuralcf_visits (
	cell BIGINT NOT NULL, 
	visitor BIGINT NOT NULL, 
	lists BIGINT NOT NULL, 
	fallbacks BIGINT NOT NULL, 
	PRIMARY KEY (cell, visitor)
)
 WITHOUT ROWID

;
CREATE INDEX neuralcf_events_by_session ON neuralcf_events (session) WHERE session IS NOT NULL;
CREATE INDEX neuralcf_events_by_user_id ON neuralcf_events (user_id) WHERE user_id IS NOT NULL;
CREATE UNIQUE INDEX neuralcf_events_by_id ON neuralcf_events (id) WHERE id IS NOT NULL;
CREATE INDEX ix_neuralcf_items_position ON neuralcf_items (position);
CREATE INDEX ix_neuralcf_deletions_position ON neuralcf_deletions (position);
CREATE INDEX neuralcf_lists_by_user_id ON neuralcf_lists (user_id) WHERE user_id IS NOT NULL;
CREATE INDEX neuralcf_lists_by_session ON neuralcf_lists (session) WHERE session IS NOT NULL;
CREATE INDEX ix_neuralcf_credited_cell ON neuralcf_credited (cell);
CREATE INDEX ix_neuralcf_credited_visitor ON neuralcf_credited (visitor);
COMMIT;
