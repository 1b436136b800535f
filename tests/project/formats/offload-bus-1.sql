CREATE TABLE public.qarig_offload_queue (
    seq bigint NOT NULL,
    queue text NOT NULL,
    id text NOT NULL,
    payload text NOT NULL
);
ALTER TABLE public.qarig_offload_queue ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.qarig_offload_queue_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.qarig_offload_task (
    seq bigint NOT NULL,
    id text NOT NULL,
    conversation text NOT NULL,
    info text NOT NULL,
    expires timestamp with time zone NOT NULL
);
ALTER TABLE public.qarig_offload_task ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.qarig_offload_task_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.qarig_offload_version (
    version integer NOT NULL
);
INSERT INTO public.qarig_offload_queue OVERRIDING SYSTEM VALUE VALUES (1, 'inbox:["ada", "s1"]', 'task-0000000000000001', '{"type": "hint", "id": "task-0000000000000001", "source": "{\"label\": \"tool_output\", \"sublabel\": \"build \u00b7 call-1\"}", "hint": [{"type": "text", "text": "<system-notification>The tool ''build'' in the background (id=task-0000000000000001) has completed.\n\nResult:\n\n42 files built</system-notification>"}]}');
INSERT INTO public.qarig_offload_queue OVERRIDING SYSTEM VALUE VALUES (2, 'wakeups', '["ada", "s1"]', '{"user_id": "ada", "session_id": "s1", "agent_id": "helper"}');
INSERT INTO public.qarig_offload_task OVERRIDING SYSTEM VALUE VALUES (2, 'task-0000000000000002', '["ada", "s1"]', '{"id": "task-0000000000000002", "conversation": {"user_id": "ada", "session_id": "s1", "agent_id": "helper"}, "tool": "export", "call_id": "call-2", "state": "running", "progress": ""}', '2025-11-20 11:03:56.067595+00');
INSERT INTO public.qarig_offload_version VALUES (1);
SELECT pg_catalog.setval('public.qarig_offload_queue_seq_seq', 2, true);
SELECT pg_catalog.setval('public.qarig_offload_task_seq_seq', 2, true);
ALTER TABLE ONLY public.qarig_offload_queue
    ADD CONSTRAINT qarig_offload_queue_pkey PRIMARY KEY (queue, id);
ALTER TABLE ONLY public.qarig_offload_task
    ADD CONSTRAINT qarig_offload_task_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.qarig_offload_version
    ADD CONSTRAINT qarig_offload_version_pkey PRIMARY KEY (version);
CREATE INDEX qarig_offload_task_conversation ON public.qarig_offload_task USING btree (conversation);
