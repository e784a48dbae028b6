CREATE TABLE public.batchbox_checkpoint (
    job text NOT NULL,
    identity text NOT NULL,
    step text NOT NULL,
    part bigint NOT NULL,
    fence bigint NOT NULL,
    sequence bigint DEFAULT 0 NOT NULL,
    execution text DEFAULT ''::text NOT NULL,
    record text DEFAULT ''::text NOT NULL
);
CREATE TABLE public.copied (
    id bigint,
    branch text,
    amount numeric(9,2)
);
CREATE TABLE public.counters (
    id bigint NOT NULL,
    updates bigint
);
CREATE TABLE public.crashed (
    id bigint,
    seen bigint
);
CREATE TABLE public.loaded (
    id bigint,
    branch text,
    amount numeric(9,2)
);
CREATE TABLE public.source (
    id bigint NOT NULL,
    branch text,
    amount numeric(9,2)
);
INSERT INTO public.batchbox_checkpoint VALUES ('tables', '664311090708da4b7faba76e50953f572d16702c9bdf3ef12db349f71511e8e8', 'copy', 1, 3255325534243946012, 1, '26006-187b0db170908243', '{"totals":{"read":5,"written":5,"filtered":0,"skipped":0,"commits":1,"rollbacks":0},"stages":[{"state":"{\"table\":\"source\",\"after\":[{\"column\":\"id\",\"kind\":\"\",\"text\":\"20\"}],\"through\":[{\"column\":\"id\",\"kind\":\"\",\"text\":\"30\"}],\"sweeping\":false}","inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}},{"state":null,"inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}},{"state":null,"inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}}],"finished":null,"concluded":null,"delivered":false,"sequence":1}');
INSERT INTO public.batchbox_checkpoint VALUES ('tables', '664311090708da4b7faba76e50953f572d16702c9bdf3ef12db349f71511e8e8', 'copy', 0, 3255325534243946012, 4, '26006-187b0db170908243', '{"totals":{"read":15,"written":15,"filtered":0,"skipped":0,"commits":3,"rollbacks":0},"stages":[{"state":"{\"table\":\"source\",\"after\":[{\"column\":\"id\",\"kind\":\"\",\"text\":\"15\"}],\"through\":[{\"column\":\"id\",\"kind\":\"\",\"text\":\"15\"}],\"sweeping\":false}","inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}},{"state":null,"inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}},{"state":null,"inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}}],"finished":"COMPLETED","concluded":null,"delivered":false,"sequence":4}');
INSERT INTO public.batchbox_checkpoint VALUES ('tables', '664311090708da4b7faba76e50953f572d16702c9bdf3ef12db349f71511e8e8', 'load', 0, 1233563491304081200, 4, '26006-187b0db170908243', '{"totals":{"read":20,"written":19,"filtered":0,"skipped":1,"commits":4,"rollbacks":0},"stages":[{"state":"{\"file\":0,\"layout\":{\"delimiter\":44,\"line\":1},\"offset\":295,\"line\":22,\"end\":null}","inputs":{"0":{"start":0,"length":295,"crc":2550140080}},"output":{"start":0,"length":0,"crc":0},"published":{}},{"state":null,"inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}},{"state":null,"inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}}],"finished":null,"concluded":null,"delivered":false,"sequence":4}');
INSERT INTO public.batchbox_checkpoint VALUES ('flow', '44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a', 'count', 0, 7506811303956811907, 1, '26046-f3918c772d40820d', '{"totals":{"read":0,"written":0,"filtered":0,"skipped":0,"commits":0,"rollbacks":0},"stages":[{"state":null,"inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{"changed":0,"row_count":30}}],"finished":"COMPLETED","concluded":null,"delivered":false,"sequence":1}');
INSERT INTO public.batchbox_checkpoint VALUES ('tables', '664311090708da4b7faba76e50953f572d16702c9bdf3ef12db349f71511e8e8', 'increment', 0, 9204129318454995028, 4, '26006-187b0db170908243', '{"totals":{"read":20,"written":20,"filtered":0,"skipped":0,"commits":4,"rollbacks":0},"stages":[{"state":"{\"table\":\"counters\",\"after\":[{\"column\":\"id\",\"kind\":\"\",\"text\":\"20\"}],\"through\":[{\"column\":\"id\",\"kind\":\"\",\"text\":\"30\"}],\"sweeping\":false}","inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}},{"state":null,"inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}},{"state":null,"inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}}],"finished":null,"concluded":null,"delivered":false,"sequence":4}');
INSERT INTO public.batchbox_checkpoint VALUES ('crash', '44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a', 'load', 0, 149911243548761558, 2, '27611-5ebf69fcf0bf9f9f', '{"totals":{"read":10,"written":10,"filtered":0,"skipped":0,"commits":2,"rollbacks":0},"stages":[{"state":"{\"file\":0,\"layout\":{\"delimiter\":44,\"line\":1},\"offset\":141,\"line\":12,\"end\":null}","inputs":{"0":{"start":0,"length":141,"crc":2795780293}},"output":{"start":0,"length":0,"crc":0},"published":{}},{"state":"\"xxxxxxxxxx\"","inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}},{"state":null,"inputs":{},"output":{"start":0,"length":0,"crc":0},"published":{}},{"state":"{\"columns\":[\"id\",\"seen\"],\"header\":8}","inputs":{},"output":{"start":0,"length":50,"crc":58864339},"published":{}}],"finished":null,"concluded":null,"delivered":false,"sequence":2}');
INSERT INTO public.copied VALUES (1, 'east', 1.25);
INSERT INTO public.copied VALUES (2, 'east', 2.50);
INSERT INTO public.copied VALUES (3, 'east', 3.75);
INSERT INTO public.copied VALUES (4, 'east', 5.00);
INSERT INTO public.copied VALUES (5, 'east', 6.25);
INSERT INTO public.copied VALUES (6, 'east', 7.50);
INSERT INTO public.copied VALUES (7, 'east', 8.75);
INSERT INTO public.copied VALUES (8, 'east', 10.00);
INSERT INTO public.copied VALUES (9, 'east', 11.25);
INSERT INTO public.copied VALUES (10, 'east', 12.50);
INSERT INTO public.copied VALUES (16, 'north', 20.00);
INSERT INTO public.copied VALUES (17, 'north', 21.25);
INSERT INTO public.copied VALUES (18, 'north', 22.50);
INSERT INTO public.copied VALUES (19, 'north', 23.75);
INSERT INTO public.copied VALUES (20, 'north', 25.00);
INSERT INTO public.copied VALUES (11, 'north', 13.75);
INSERT INTO public.copied VALUES (12, 'north', 15.00);
INSERT INTO public.copied VALUES (13, 'north', 16.25);
INSERT INTO public.copied VALUES (14, 'north', 17.50);
INSERT INTO public.copied VALUES (15, 'north', 18.75);
INSERT INTO public.counters VALUES (21, 0);
INSERT INTO public.counters VALUES (22, 0);
INSERT INTO public.counters VALUES (23, 0);
INSERT INTO public.counters VALUES (24, 0);
INSERT INTO public.counters VALUES (25, 0);
INSERT INTO public.counters VALUES (26, 0);
INSERT INTO public.counters VALUES (27, 0);
INSERT INTO public.counters VALUES (28, 0);
INSERT INTO public.counters VALUES (29, 0);
INSERT INTO public.counters VALUES (30, 0);
INSERT INTO public.counters VALUES (1, 1);
INSERT INTO public.counters VALUES (2, 1);
INSERT INTO public.counters VALUES (3, 1);
INSERT INTO public.counters VALUES (4, 1);
INSERT INTO public.counters VALUES (5, 1);
INSERT INTO public.counters VALUES (6, 1);
INSERT INTO public.counters VALUES (7, 1);
INSERT INTO public.counters VALUES (8, 1);
INSERT INTO public.counters VALUES (9, 1);
INSERT INTO public.counters VALUES (10, 1);
INSERT INTO public.counters VALUES (11, 1);
INSERT INTO public.counters VALUES (12, 1);
INSERT INTO public.counters VALUES (13, 1);
INSERT INTO public.counters VALUES (14, 1);
INSERT INTO public.counters VALUES (15, 1);
INSERT INTO public.counters VALUES (16, 1);
INSERT INTO public.counters VALUES (17, 1);
INSERT INTO public.counters VALUES (18, 1);
INSERT INTO public.counters VALUES (19, 1);
INSERT INTO public.counters VALUES (20, 1);
INSERT INTO public.crashed VALUES (1, 1);
INSERT INTO public.crashed VALUES (2, 2);
INSERT INTO public.crashed VALUES (3, 3);
INSERT INTO public.crashed VALUES (4, 4);
INSERT INTO public.crashed VALUES (5, 5);
INSERT INTO public.crashed VALUES (6, 6);
INSERT INTO public.crashed VALUES (7, 7);
INSERT INTO public.crashed VALUES (8, 8);
INSERT INTO public.crashed VALUES (9, 9);
INSERT INTO public.crashed VALUES (10, 10);
INSERT INTO public.loaded VALUES (1, 'east', 1.25);
INSERT INTO public.loaded VALUES (2, 'east', 2.50);
INSERT INTO public.loaded VALUES (3, 'east', 3.75);
INSERT INTO public.loaded VALUES (4, 'east', 5.00);
INSERT INTO public.loaded VALUES (5, 'east', 6.25);
INSERT INTO public.loaded VALUES (6, 'east', 7.50);
INSERT INTO public.loaded VALUES (8, 'east', 10.00);
INSERT INTO public.loaded VALUES (9, 'east', 11.25);
INSERT INTO public.loaded VALUES (10, 'east', 12.50);
INSERT INTO public.loaded VALUES (11, 'north', 13.75);
INSERT INTO public.loaded VALUES (12, 'north', 15.00);
INSERT INTO public.loaded VALUES (13, 'north', 16.25);
INSERT INTO public.loaded VALUES (14, 'north', 17.50);
INSERT INTO public.loaded VALUES (15, 'north', 18.75);
INSERT INTO public.loaded VALUES (16, 'north', 20.00);
INSERT INTO public.loaded VALUES (17, 'north', 21.25);
INSERT INTO public.loaded VALUES (18, 'north', 22.50);
INSERT INTO public.loaded VALUES (19, 'north', 23.75);
INSERT INTO public.loaded VALUES (20, 'north', 25.00);
INSERT INTO public.source VALUES (1, 'east', 1.25);
INSERT INTO public.source VALUES (2, 'east', 2.50);
INSERT INTO public.source VALUES (3, 'east', 3.75);
INSERT INTO public.source VALUES (4, 'east', 5.00);
INSERT INTO public.source VALUES (5, 'east', 6.25);
INSERT INTO public.source VALUES (6, 'east', 7.50);
INSERT INTO public.source VALUES (7, 'east', 8.75);
INSERT INTO public.source VALUES (8, 'east', 10.00);
INSERT INTO public.source VALUES (9, 'east', 11.25);
INSERT INTO public.source VALUES (10, 'east', 12.50);
INSERT INTO public.source VALUES (11, 'north', 13.75);
INSERT INTO public.source VALUES (12, 'north', 15.00);
INSERT INTO public.source VALUES (13, 'north', 16.25);
INSERT INTO public.source VALUES (14, 'north', 17.50);
INSERT INTO public.source VALUES (15, 'north', 18.75);
INSERT INTO public.source VALUES (16, 'north', 20.00);
INSERT INTO public.source VALUES (17, 'north', 21.25);
INSERT INTO public.source VALUES (18, 'north', 22.50);
INSERT INTO public.source VALUES (19, 'north', 23.75);
INSERT INTO public.source VALUES (20, 'north', 25.00);
INSERT INTO public.source VALUES (21, 'west', 26.25);
INSERT INTO public.source VALUES (22, 'west', 27.50);
INSERT INTO public.source VALUES (23, 'west', 28.75);
INSERT INTO public.source VALUES (24, 'west', 30.00);
INSERT INTO public.source VALUES (25, 'west', 31.25);
INSERT INTO public.source VALUES (26, 'west', 32.50);
INSERT INTO public.source VALUES (27, 'west', 33.75);
INSERT INTO public.source VALUES (28, 'west', 35.00);
INSERT INTO public.source VALUES (29, 'west', 36.25);
INSERT INTO public.source VALUES (30, 'west', 37.50);
ALTER TABLE ONLY public.batchbox_checkpoint
    ADD CONSTRAINT batchbox_checkpoint_pkey PRIMARY KEY (job, identity, step, part);
ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.source
    ADD CONSTRAINT source_pkey PRIMARY KEY (id);
