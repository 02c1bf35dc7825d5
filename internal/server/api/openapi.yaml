components:
  responses:
    Problem:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: An error, as RFC 9457 has it
  schemas:
    AppSavings:
      properties:
        always_on_bytes:
          nullable: true
          type: integer
        app:
          type: string
        each_bytes:
          nullable: true
          type: integer
        hibernating:
          type: integer
        in_use_bytes:
          type: integer
        instances:
          type: integer
        resume_ms:
          nullable: true
          type: number
        running:
          type: integer
        start_ms:
          nullable: true
          type: number
        thaw_ms:
          nullable: true
          type: number
      required:
        - app
        - instances
        - running
        - hibernating
        - in_use_bytes
        - each_bytes
        - always_on_bytes
        - start_ms
        - resume_ms
        - thaw_ms
      type: object
    Autosleep:
      properties:
        sleep:
          type: boolean
        wake:
          type: boolean
      required:
        - sleep
        - wake
      type: object
    Certificate:
      properties:
        expires_at:
          format: date-time
          type: string
        subject:
          type: string
      required:
        - subject
        - expires_at
      type: object
    CertificateFailure:
      properties:
        error:
          nullable: true
          type: string
        expires_at:
          format: date-time
          nullable: true
          type: string
        failures:
          type: integer
        next_try_at:
          format: date-time
          type: string
        subject:
          type: string
      required:
        - subject
        - failures
        - next_try_at
        - expires_at
        - error
      type: object
    CertificateRetry:
      properties:
        host:
          type: string
      type: object
    Channel:
      properties:
        channel:
          type: string
        instances:
          type: integer
        previous:
          nullable: true
          pattern: ^v\d+$
          type: string
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
      required:
        - channel
        - release
        - previous
        - instances
      type: object
    Commit:
      properties:
        author:
          type: string
        branch:
          type: string
        changed:
          type: boolean
        id:
          type: string
        message:
          type: string
      required:
        - id
        - message
        - author
      type: object
    Compared:
      properties:
        domain:
          type: string
        has_kept_data:
          type: boolean
        is_installed:
          type: boolean
        max_bytes:
          type: integer
        refusals:
          items:
            type: string
          type: array
      required:
        - refusals
        - is_installed
        - has_kept_data
        - max_bytes
        - domain
      type: object
    Comparison:
      properties:
        digest:
          type: string
        manifest:
          type: string
        preview:
          type: string
      type: object
    Declined:
      properties:
        code:
          type: string
        detail:
          type: string
      required:
        - code
        - detail
      type: object
    Destination:
      properties:
        node:
          type: string
      type: object
    EnvChange:
      properties:
        set:
          additionalProperties:
            type: string
          type: object
        skip_reserved:
          type: boolean
        stage:
          type: boolean
        unset:
          items:
            type: string
          type: array
      type: object
    EnvChanged:
      properties:
        at:
          format: date-time
          type: string
        changed:
          type: boolean
        halt:
          allOf:
            - $ref: '#/components/schemas/Halt'
          nullable: true
        skipped:
          items:
            type: string
          type: array
      required:
        - changed
        - at
        - halt
      type: object
    Event:
      properties:
        agent:
          type: string
        at:
          format: date-time
          type: string
        by:
          nullable: true
          type: string
        cause:
          type: string
        detail:
          type: string
        instance:
          type: string
        kind:
          type: string
        node:
          type: string
        outcome:
          type: string
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
        took_ms:
          nullable: true
          type: number
      required:
        - at
        - instance
        - kind
        - cause
        - detail
        - release
        - took_ms
        - by
      type: object
    ExecLine:
      properties:
        attached:
          type: boolean
        exit:
          nullable: true
          type: integer
        stderr:
          format: byte
          type: string
        stdout:
          format: byte
          type: string
      type: object
    Failed:
      properties:
        at:
          format: date-time
          type: string
        crashed:
          type: boolean
        detail:
          type: string
        down:
          type: boolean
        instance:
          type: string
        output:
          items:
            type: string
          type: array
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
        remedy:
          type: string
      required:
        - instance
        - at
        - release
        - crashed
        - detail
        - down
        - remedy
      type: object
    Failover:
      properties:
        armed:
          type: boolean
        paused:
          nullable: true
          type: string
        reason:
          nullable: true
          type: string
      required:
        - armed
        - reason
        - paused
      type: object
    Failure:
      properties:
        at:
          format: date-time
          type: string
        crashed:
          type: boolean
        detail:
          type: string
        instance:
          type: string
        output:
          items:
            type: string
          type: array
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
      required:
        - instance
        - at
        - release
        - crashed
        - detail
      type: object
    Fork:
      properties:
        at:
          format: date-time
          type: string
        name:
          type: string
        snapshot:
          type: string
        ttl:
          type: string
      type: object
    Halt:
      properties:
        at:
          format: date-time
          type: string
        crashed:
          type: boolean
        detail:
          type: string
        instance:
          type: string
        output:
          items:
            type: string
          type: array
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
        remedy:
          type: string
        secrets:
          type: boolean
        tolerated:
          type: boolean
      required:
        - instance
        - at
        - release
        - crashed
        - detail
        - secrets
        - tolerated
        - remedy
      type: object
    Health:
      properties:
        ok:
          type: boolean
      required:
        - ok
      type: object
    Hibernation:
      properties:
        instead:
          nullable: true
          type: string
        note:
          nullable: true
          type: string
        reason:
          nullable: true
          type: string
      required:
        - instead
        - reason
        - note
      type: object
    History:
      properties:
        day:
          $ref: '#/components/schemas/Strip'
        memory_bytes:
          nullable: true
          type: integer
        renewers:
          items:
            $ref: '#/components/schemas/Renewer'
          type: array
        thaws:
          items:
            $ref: '#/components/schemas/Woken'
          type: array
        wakers:
          items:
            $ref: '#/components/schemas/Waker'
          type: array
        wakes:
          items:
            $ref: '#/components/schemas/Woken'
          type: array
      required:
        - day
        - memory_bytes
        - wakes
        - thaws
        - wakers
        - renewers
      type: object
    Hold:
      properties:
        code:
          type: string
        detail:
          type: string
      required:
        - code
        - detail
      type: object
    Import:
      properties:
        file:
          type: string
        reuse_data:
          type: boolean
        rows:
          items:
            $ref: '#/components/schemas/Row'
          type: array
      type: object
    Imported:
      properties:
        added:
          type: integer
        unchanged:
          type: integer
      required:
        - added
        - unchanged
      type: object
    InstanceChange:
      properties:
        add_hosts:
          items:
            type: string
          type: array
        channel:
          type: string
        env:
          additionalProperties:
            type: string
          type: object
        hosts:
          items:
            type: string
          type: array
        remove_hosts:
          items:
            type: string
          type: array
        reuse_data:
          type: boolean
      type: object
    InstanceUsage:
      properties:
        awake_seconds:
          type: number
        bucket_bytes:
          nullable: true
          type: integer
        bytes_in:
          type: integer
        bytes_out:
          type: integer
        cpu_seconds:
          type: number
        disk_bytes:
          nullable: true
          type: integer
        instance:
          type: string
        memory_gib_hours:
          type: number
        requests:
          type: integer
      required:
        - instance
        - requests
        - bytes_in
        - bytes_out
        - awake_seconds
        - cpu_seconds
        - memory_gib_hours
        - disk_bytes
        - bucket_bytes
      type: object
    Invitation:
      properties:
        expires_at:
          format: date-time
          type: string
        token:
          type: string
        worker:
          type: boolean
      required:
        - token
        - expires_at
        - worker
      type: object
    InvitationRequest:
      properties:
        ttl:
          type: string
        worker:
          type: boolean
      type: object
    KeyRequest:
      properties:
        new:
          type: boolean
      type: object
    Line:
      properties:
        at:
          format: date-time
          type: string
        launch:
          type: string
        line:
          type: string
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
        source:
          type: string
      required:
        - at
        - launch
        - release
        - source
        - line
      type: object
    Moved:
      properties:
        from:
          type: string
        instances:
          items:
            type: string
          type: array
        to:
          type: string
      required:
        - instances
        - from
        - to
      type: object
    Node:
      properties:
        address:
          type: string
        capabilities:
          items:
            type: string
          type: array
        draining:
          type: boolean
        free_memory:
          type: integer
        instances:
          type: integer
        labels:
          additionalProperties:
            type: string
          type: object
        name:
          type: string
        revision:
          type: integer
        self:
          type: boolean
        state:
          type: string
        version:
          type: string
        worker:
          type: boolean
      required:
        - name
        - self
        - state
        - draining
        - worker
        - instances
        - free_memory
        - revision
        - version
      type: object
    Nodes:
      properties:
        clustered:
          type: boolean
        nodes:
          items:
            $ref: '#/components/schemas/Node'
          type: array
        trouble:
          type: string
      required:
        - nodes
        - clustered
      type: object
    Overview:
      properties:
        instances:
          items:
            $ref: '#/components/schemas/OverviewRow'
          type: array
        matching:
          type: integer
        phases:
          additionalProperties:
            type: integer
          type: object
        savings:
          $ref: '#/components/schemas/Savings'
        skipped:
          type: integer
      required:
        - instances
        - matching
        - skipped
        - phases
        - savings
      type: object
    OverviewRow:
      properties:
        added_hosts:
          items:
            type: string
          type: array
        app:
          type: string
        awake_because:
          items:
            $ref: '#/components/schemas/Hold'
          type: array
        certificate_failures:
          items:
            $ref: '#/components/schemas/CertificateFailure'
          type: array
        channel:
          type: string
        data_dir:
          nullable: true
          type: string
        database:
          type: string
        day:
          $ref: '#/components/schemas/Strip'
        down:
          nullable: true
          type: string
        expires_at:
          format: date-time
          nullable: true
          type: string
        failover:
          allOf:
            - $ref: '#/components/schemas/Failover'
          nullable: true
        failure:
          allOf:
            - $ref: '#/components/schemas/Failure'
          nullable: true
        good:
          nullable: true
          pattern: ^v\d+$
          type: string
        halt:
          allOf:
            - $ref: '#/components/schemas/Halt'
          nullable: true
        hibernates_at:
          format: date-time
          nullable: true
          type: string
        hibernation:
          allOf:
            - $ref: '#/components/schemas/Hibernation'
          nullable: true
        hosts:
          items:
            type: string
          type: array
        idle_ms:
          nullable: true
          type: integer
        in_flight:
          nullable: true
          type: integer
        incomplete:
          nullable: true
          type: string
        installed:
          nullable: true
          pattern: ^v\d+$
          type: string
        instance:
          type: string
        marker:
          nullable: true
          pattern: ^v\d+$
          type: string
        memory_bytes:
          nullable: true
          type: integer
        naps_at:
          format: date-time
          nullable: true
          type: string
        next_wake_at:
          format: date-time
          nullable: true
          type: string
        node:
          type: string
        phase:
          type: string
        pinned:
          allOf:
            - $ref: '#/components/schemas/Pinned'
          nullable: true
        preview:
          type: boolean
        project:
          type: string
        public_listeners:
          items:
            type: string
          nullable: true
          type: array
        replicas:
          nullable: true
          type: integer
        replication:
          allOf:
            - $ref: '#/components/schemas/Replication'
          nullable: true
        serving:
          nullable: true
          pattern: ^v\d+$
          type: string
        sleeps_at:
          format: date-time
          nullable: true
          type: string
        swap:
          allOf:
            - $ref: '#/components/schemas/Swap'
          nullable: true
        uncopied:
          items:
            $ref: '#/components/schemas/Uncopied'
          type: array
        url:
          nullable: true
          type: string
        waiting:
          nullable: true
          type: integer
      required:
        - instance
        - app
        - channel
        - hosts
        - node
        - phase
        - installed
        - serving
        - good
        - replicas
        - in_flight
        - waiting
        - idle_ms
        - naps_at
        - hibernates_at
        - sleeps_at
        - next_wake_at
        - url
        - data_dir
        - replication
        - uncopied
        - failover
        - hibernation
        - preview
        - expires_at
        - awake_because
        - failure
        - halt
        - marker
        - pinned
        - swap
        - down
        - public_listeners
        - incomplete
        - memory_bytes
        - day
      type: object
    Pending:
      properties:
        doing:
          type: string
        instance:
          type: string
        queued:
          type: boolean
      required:
        - instance
        - doing
        - queued
      type: object
    Pinned:
      properties:
        instance:
          type: string
        reason:
          type: string
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
        remedy:
          type: string
      required:
        - instance
        - release
        - reason
        - remedy
      type: object
    Preview:
      properties:
        eager:
          type: boolean
        env:
          allOf:
            - $ref: '#/components/schemas/EnvChange'
          nullable: true
        if_newest:
          type: boolean
        no_wake:
          type: boolean
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
        retry:
          type: boolean
        reuse_data:
          type: boolean
        seed:
          type: string
        ttl:
          type: string
      type: object
    Problem:
      properties:
        detail:
          type: string
        status:
          type: integer
        title:
          type: string
      required:
        - title
        - status
        - detail
      type: object
    Progress:
      properties:
        asleep:
          type: integer
        done:
          type: integer
        examples:
          items:
            $ref: '#/components/schemas/Pending'
          type: array
        failed:
          items:
            $ref: '#/components/schemas/Failed'
          type: array
        failure:
          allOf:
            - $ref: '#/components/schemas/Failure'
          nullable: true
        installed:
          nullable: true
          pattern: ^v\d+$
          type: string
        instances:
          type: integer
        outcome:
          type: string
        pending:
          type: integer
        running:
          type: integer
        settled:
          nullable: true
          pattern: ^v\d+$
          type: string
        trying:
          type: integer
        warning:
          type: string
      required:
        - running
        - pending
        - examples
        - trying
        - instances
        - done
        - asleep
        - failed
        - installed
        - settled
        - failure
      type: object
    Promoted:
      properties:
        app:
          type: string
        at:
          format: date-time
          type: string
        channel:
          type: string
        expires_at:
          format: date-time
          nullable: true
          type: string
        halt:
          allOf:
            - $ref: '#/components/schemas/Halt'
          nullable: true
        instance:
          type: string
        instances:
          type: integer
        notice:
          type: string
        pinned:
          items:
            $ref: '#/components/schemas/Pinned'
          type: array
        pinned_count:
          type: integer
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
        restored:
          items:
            $ref: '#/components/schemas/Restored'
          type: array
        trying:
          type: boolean
        untried:
          type: integer
        url:
          nullable: true
          type: string
      required:
        - app
        - channel
        - release
        - at
        - instances
        - url
        - expires_at
        - untried
        - trying
        - halt
        - pinned_count
      type: object
    Promotion:
      properties:
        eager:
          type: boolean
        if_newest:
          type: boolean
        no_wake:
          type: boolean
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
        retry:
          type: boolean
        reuse_data:
          type: boolean
        seed:
          type: string
      type: object
    Recovery:
      properties:
        bucket:
          type: string
        bucket_error:
          nullable: true
          type: string
        current:
          type: boolean
        error:
          nullable: true
          type: string
        exported:
          type: boolean
        mode:
          type: string
      required:
        - mode
        - bucket
        - bucket_error
        - exported
        - current
        - error
      type: object
    RecoveryKey:
      properties:
        bucket:
          type: string
        error:
          nullable: true
          type: string
        key:
          type: string
      required:
        - key
        - bucket
        - error
      type: object
    Rehearsal:
      properties:
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
      type: object
    Rehearsed:
      properties:
        detail:
          type: string
        instance:
          type: string
        outcome:
          type: string
        output:
          items:
            type: string
          type: array
        took_ms:
          type: integer
        total:
          type: integer
      required:
        - instance
        - total
        - outcome
        - took_ms
      type: object
    Release:
      properties:
        app:
          type: string
        bytes:
          type: integer
        channels:
          items:
            type: string
          type: array
        commit:
          allOf:
            - $ref: '#/components/schemas/Commit'
          nullable: true
        created:
          format: date-time
          type: string
        digest:
          type: string
        files:
          type: integer
        halt:
          allOf:
            - $ref: '#/components/schemas/Halt'
          nullable: true
        instances:
          type: integer
        preview:
          type: string
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
        state:
          type: string
        swap:
          type: string
        uncounted:
          type: integer
        warnings:
          items:
            type: string
          type: array
      required:
        - app
        - release
        - created
        - digest
        - files
        - bytes
        - channels
        - swap
        - state
        - instances
      type: object
    Removed:
      properties:
        instances:
          type: integer
        kept_data:
          items:
            type: string
          type: array
        notice:
          type: string
      required:
        - instances
        - kept_data
      type: object
    Renewer:
      properties:
        agent:
          type: string
        first_at:
          format: date-time
          type: string
        ignore:
          nullable: true
          type: string
        ignore_set:
          nullable: true
          type: string
        last_at:
          format: date-time
          type: string
        path:
          type: string
        visits:
          type: integer
      required:
        - agent
        - path
        - visits
        - first_at
        - last_at
        - ignore
        - ignore_set
      type: object
    Replication:
      properties:
        bucket:
          type: string
        copied_at:
          format: date-time
          nullable: true
          type: string
        current:
          type: boolean
        databases:
          items:
            type: string
          type: array
        durable:
          type: boolean
        error:
          nullable: true
          type: string
        lag_ms:
          nullable: true
          type: integer
        on_node:
          type: boolean
        parked:
          type: boolean
      required:
        - bucket
        - on_node
        - parked
        - current
        - durable
        - lag_ms
        - copied_at
        - databases
        - error
      type: object
    Restore:
      properties:
        at:
          format: date-time
          type: string
        partial:
          type: boolean
        snapshot:
          type: string
      type: object
    Restored:
      properties:
        at:
          format: date-time
          nullable: true
          type: string
        changed:
          nullable: true
          type: integer
        dependencies:
          items:
            type: string
          type: array
        examples:
          items:
            type: string
          type: array
        files_at:
          format: date-time
          nullable: true
          type: string
        instance:
          type: string
        kept:
          nullable: true
          type: string
        notice:
          type: string
      required:
        - instance
        - at
        - files_at
        - kept
        - changed
        - examples
      type: object
    Rollback:
      properties:
        force:
          type: boolean
        no_wake:
          type: boolean
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
        restore_data:
          type: boolean
        retry:
          type: boolean
      type: object
    Rotated:
      properties:
        nodes:
          items:
            type: string
          type: array
        sealed:
          type: integer
        signed:
          type: integer
      required:
        - signed
        - sealed
      type: object
    Rotation:
      properties:
        distrust:
          type: boolean
      type: object
    Row:
      properties:
        channel:
          type: string
        hosts:
          items:
            type: string
          type: array
        instance:
          type: string
        line:
          type: integer
      type: object
    Run:
      properties:
        at:
          format: date-time
          type: string
        attempt:
          type: integer
        detail:
          type: string
        kind:
          type: string
        ms:
          type: integer
        name:
          type: string
        occurrence:
          format: date-time
          type: string
        outcome:
          type: string
        status:
          nullable: true
          type: integer
      required:
        - kind
        - name
        - occurrence
        - at
        - attempt
        - outcome
        - status
        - ms
        - detail
      type: object
    Saved:
      properties:
        added_hosts:
          items:
            type: string
          type: array
        app:
          type: string
        awake_because:
          items:
            $ref: '#/components/schemas/Hold'
          type: array
        certificate_failures:
          items:
            $ref: '#/components/schemas/CertificateFailure'
          type: array
        changed:
          type: boolean
        channel:
          type: string
        created:
          type: boolean
        data_dir:
          nullable: true
          type: string
        database:
          type: string
        down:
          nullable: true
          type: string
        expires_at:
          format: date-time
          nullable: true
          type: string
        failover:
          allOf:
            - $ref: '#/components/schemas/Failover'
          nullable: true
        failure:
          allOf:
            - $ref: '#/components/schemas/Failure'
          nullable: true
        good:
          nullable: true
          pattern: ^v\d+$
          type: string
        halt:
          allOf:
            - $ref: '#/components/schemas/Halt'
          nullable: true
        hibernates_at:
          format: date-time
          nullable: true
          type: string
        hibernation:
          allOf:
            - $ref: '#/components/schemas/Hibernation'
          nullable: true
        hosts:
          items:
            type: string
          type: array
        idle_ms:
          nullable: true
          type: integer
        in_flight:
          nullable: true
          type: integer
        incomplete:
          nullable: true
          type: string
        installed:
          nullable: true
          pattern: ^v\d+$
          type: string
        instance:
          type: string
        marker:
          nullable: true
          pattern: ^v\d+$
          type: string
        naps_at:
          format: date-time
          nullable: true
          type: string
        next_wake_at:
          format: date-time
          nullable: true
          type: string
        node:
          type: string
        notice:
          type: string
        phase:
          type: string
        pinned:
          allOf:
            - $ref: '#/components/schemas/Pinned'
          nullable: true
        preview:
          type: boolean
        project:
          type: string
        public_listeners:
          items:
            type: string
          nullable: true
          type: array
        replicas:
          nullable: true
          type: integer
        replication:
          allOf:
            - $ref: '#/components/schemas/Replication'
          nullable: true
        serving:
          nullable: true
          pattern: ^v\d+$
          type: string
        sleeps_at:
          format: date-time
          nullable: true
          type: string
        swap:
          allOf:
            - $ref: '#/components/schemas/Swap'
          nullable: true
        uncopied:
          items:
            $ref: '#/components/schemas/Uncopied'
          type: array
        url:
          nullable: true
          type: string
        waiting:
          nullable: true
          type: integer
      required:
        - instance
        - app
        - channel
        - hosts
        - node
        - phase
        - installed
        - serving
        - good
        - replicas
        - in_flight
        - waiting
        - idle_ms
        - naps_at
        - hibernates_at
        - sleeps_at
        - next_wake_at
        - url
        - data_dir
        - replication
        - uncopied
        - failover
        - hibernation
        - preview
        - expires_at
        - awake_because
        - failure
        - halt
        - marker
        - pinned
        - swap
        - down
        - public_listeners
        - incomplete
        - created
        - changed
      type: object
    Savings:
      properties:
        always_on_bytes:
          type: integer
        apps:
          items:
            $ref: '#/components/schemas/AppSavings'
          type: array
        in_use_bytes:
          type: integer
        incomplete:
          items:
            type: string
          type: array
        unmeasured:
          type: integer
      required:
        - in_use_bytes
        - always_on_bytes
        - unmeasured
        - apps
        - incomplete
      type: object
    Seed:
      properties:
        seed:
          type: string
      required:
        - seed
      type: object
    Setting:
      properties:
        key:
          type: string
        source:
          type: string
        unused:
          nullable: true
          type: string
        value:
          type: string
      required:
        - key
        - value
        - source
        - unused
      type: object
    SettingsChange:
      properties:
        add:
          additionalProperties:
            type: string
          type: object
        set:
          additionalProperties:
            type: string
          type: object
        unset:
          items:
            type: string
          type: array
      type: object
    SettingsChanged:
      properties:
        changed:
          type: boolean
        database_variables:
          additionalProperties:
            type: string
          type: object
        warnings:
          items:
            type: string
          type: array
      required:
        - changed
        - warnings
      type: object
    ShipLine:
      properties:
        output:
          nullable: true
          type: string
        release:
          allOf:
            - $ref: '#/components/schemas/Release'
          nullable: true
      type: object
    SignIn:
      properties:
        code:
          type: string
        expires_at:
          format: date-time
          type: string
        url:
          nullable: true
          type: string
      required:
        - code
        - url
        - expires_at
      type: object
    Snapshot:
      properties:
        at:
          format: date-time
          type: string
        bytes:
          type: integer
        files:
          type: integer
        id:
          type: string
        in_bucket:
          type: boolean
        kind:
          type: string
        notice:
          type: string
        on_node:
          type: boolean
        release:
          nullable: true
          pattern: ^v\d+$
          type: string
      required:
        - id
        - at
        - kind
        - release
        - files
        - bytes
        - on_node
        - in_bucket
      type: object
    Snapshots:
      properties:
        databases_from:
          format: date-time
          nullable: true
          type: string
        incomplete:
          nullable: true
          type: string
        snapshots:
          items:
            $ref: '#/components/schemas/Snapshot'
          type: array
      required:
        - snapshots
        - databases_from
        - incomplete
      type: object
    Status:
      properties:
        added_hosts:
          items:
            type: string
          type: array
        app:
          type: string
        awake_because:
          items:
            $ref: '#/components/schemas/Hold'
          type: array
        certificate_failures:
          items:
            $ref: '#/components/schemas/CertificateFailure'
          type: array
        channel:
          type: string
        data_dir:
          nullable: true
          type: string
        database:
          type: string
        down:
          nullable: true
          type: string
        expires_at:
          format: date-time
          nullable: true
          type: string
        failover:
          allOf:
            - $ref: '#/components/schemas/Failover'
          nullable: true
        failure:
          allOf:
            - $ref: '#/components/schemas/Failure'
          nullable: true
        good:
          nullable: true
          pattern: ^v\d+$
          type: string
        halt:
          allOf:
            - $ref: '#/components/schemas/Halt'
          nullable: true
        hibernates_at:
          format: date-time
          nullable: true
          type: string
        hibernation:
          allOf:
            - $ref: '#/components/schemas/Hibernation'
          nullable: true
        hosts:
          items:
            type: string
          type: array
        idle_ms:
          nullable: true
          type: integer
        in_flight:
          nullable: true
          type: integer
        incomplete:
          nullable: true
          type: string
        installed:
          nullable: true
          pattern: ^v\d+$
          type: string
        instance:
          type: string
        marker:
          nullable: true
          pattern: ^v\d+$
          type: string
        naps_at:
          format: date-time
          nullable: true
          type: string
        next_wake_at:
          format: date-time
          nullable: true
          type: string
        node:
          type: string
        phase:
          type: string
        pinned:
          allOf:
            - $ref: '#/components/schemas/Pinned'
          nullable: true
        preview:
          type: boolean
        project:
          type: string
        public_listeners:
          items:
            type: string
          nullable: true
          type: array
        replicas:
          nullable: true
          type: integer
        replication:
          allOf:
            - $ref: '#/components/schemas/Replication'
          nullable: true
        serving:
          nullable: true
          pattern: ^v\d+$
          type: string
        sleeps_at:
          format: date-time
          nullable: true
          type: string
        swap:
          allOf:
            - $ref: '#/components/schemas/Swap'
          nullable: true
        uncopied:
          items:
            $ref: '#/components/schemas/Uncopied'
          type: array
        url:
          nullable: true
          type: string
        waiting:
          nullable: true
          type: integer
      required:
        - instance
        - app
        - channel
        - hosts
        - node
        - phase
        - installed
        - serving
        - good
        - replicas
        - in_flight
        - waiting
        - idle_ms
        - naps_at
        - hibernates_at
        - sleeps_at
        - next_wake_at
        - url
        - data_dir
        - replication
        - uncopied
        - failover
        - hibernation
        - preview
        - expires_at
        - awake_because
        - failure
        - halt
        - marker
        - pinned
        - swap
        - down
        - public_listeners
        - incomplete
      type: object
    Strip:
      properties:
        awake_ms:
          items:
            type: integer
          type: array
        from:
          format: date-time
          type: string
        napping_ms:
          items:
            type: integer
          type: array
        slot_ms:
          type: integer
      required:
        - from
        - slot_ms
        - awake_ms
        - napping_ms
      type: object
    Swap:
      properties:
        declined:
          allOf:
            - $ref: '#/components/schemas/Declined'
          nullable: true
        mode:
          type: string
      required:
        - mode
        - declined
      type: object
    TerminalInput:
      properties:
        keys:
          format: byte
          type: string
        size:
          allOf:
            - $ref: '#/components/schemas/TerminalSize'
          nullable: true
      type: object
    TerminalSize:
      properties:
        columns:
          type: integer
        rows:
          type: integer
      type: object
    Timer:
      properties:
        attempts:
          type: integer
        command:
          nullable: true
          type: string
        holds_awake:
          type: boolean
        kind:
          type: string
        last_at:
          format: date-time
          nullable: true
          type: string
        last_ms:
          nullable: true
          type: integer
        last_status:
          nullable: true
          type: integer
        name:
          type: string
        next_at:
          format: date-time
          type: string
        path:
          nullable: true
          type: string
        runs:
          items:
            $ref: '#/components/schemas/Run'
          type: array
        spec:
          nullable: true
          type: string
        timezone:
          nullable: true
          type: string
      required:
        - name
        - kind
        - spec
        - timezone
        - path
        - command
        - next_at
        - last_at
        - last_status
        - last_ms
        - attempts
        - holds_awake
        - runs
      type: object
    Timers:
      properties:
        timers:
          items:
            $ref: '#/components/schemas/Timer'
          type: array
        warnings:
          items:
            type: string
          type: array
      required:
        - timers
        - warnings
      type: object
    Token:
      properties:
        apps:
          items:
            type: string
          type: array
        by:
          type: string
        created:
          format: date-time
          type: string
        expires_at:
          format: date-time
          nullable: true
          type: string
        name:
          type: string
        previews:
          type: boolean
        role:
          type: string
        token:
          type: string
      required:
        - name
        - role
        - apps
        - previews
        - created
        - by
        - expires_at
      type: object
    TokenRequest:
      properties:
        apps:
          items:
            type: string
          type: array
        name:
          type: string
        previews:
          type: boolean
        role:
          type: string
        ttl:
          type: string
      type: object
    TraefikConfig:
      properties:
        http:
          $ref: '#/components/schemas/TraefikHTTP'
      required:
        - http
      type: object
    TraefikDomain:
      properties:
        main:
          type: string
      required:
        - main
      type: object
    TraefikHTTP:
      properties:
        routers:
          additionalProperties:
            $ref: '#/components/schemas/TraefikRouter'
          type: object
        services:
          $ref: '#/components/schemas/TraefikServices'
      required:
        - services
      type: object
    TraefikHealthCheck:
      properties:
        interval:
          type: string
        path:
          type: string
        timeout:
          type: string
      required:
        - path
        - interval
        - timeout
      type: object
    TraefikLoadBalancer:
      properties:
        healthCheck:
          allOf:
            - $ref: '#/components/schemas/TraefikHealthCheck'
          nullable: true
        passHostHeader:
          type: boolean
        servers:
          items:
            $ref: '#/components/schemas/TraefikServer'
          type: array
      required:
        - servers
        - passHostHeader
      type: object
    TraefikRouter:
      properties:
        entryPoints:
          items:
            type: string
          type: array
        middlewares:
          items:
            type: string
          type: array
        priority:
          type: integer
        rule:
          type: string
        service:
          type: string
        tls:
          allOf:
            - $ref: '#/components/schemas/TraefikTLS'
          nullable: true
      required:
        - rule
        - priority
        - service
      type: object
    TraefikServer:
      properties:
        url:
          type: string
      required:
        - url
      type: object
    TraefikService:
      properties:
        loadBalancer:
          $ref: '#/components/schemas/TraefikLoadBalancer'
      required:
        - loadBalancer
      type: object
    TraefikServices:
      properties:
        torpor:
          $ref: '#/components/schemas/TraefikService'
      required:
        - torpor
      type: object
    TraefikTLS:
      properties:
        certResolver:
          type: string
        domains:
          items:
            $ref: '#/components/schemas/TraefikDomain'
          type: array
      type: object
    Uncopied:
      properties:
        kind:
          type: string
        name:
          type: string
        reason:
          type: string
      required:
        - kind
        - name
        - reason
      type: object
    Upgrade:
      properties:
        force:
          type: boolean
        timeout:
          type: string
      type: object
    Upgraded:
      properties:
        from:
          type: string
        pid:
          type: integer
        version:
          type: string
      required:
        - from
        - version
        - pid
      type: object
    Usage:
      properties:
        incomplete:
          items:
            type: string
          type: array
        instances:
          items:
            $ref: '#/components/schemas/InstanceUsage'
          type: array
        since:
          format: date-time
          type: string
        until:
          format: date-time
          type: string
      required:
        - since
        - until
        - instances
        - incomplete
      type: object
    Variable:
      properties:
        name:
          type: string
        staged:
          type: boolean
        value:
          nullable: true
          type: string
      required:
        - name
        - value
        - staged
      type: object
    Verified:
      properties:
        at:
          format: date-time
          nullable: true
          type: string
        bytes:
          type: integer
        databases:
          type: integer
        files:
          type: integer
        instance:
          type: string
        unchecked:
          type: integer
      required:
        - instance
        - at
        - files
        - bytes
        - databases
        - unchecked
      type: object
    Waker:
      properties:
        ignore:
          nullable: true
          type: string
        ignore_set:
          nullable: true
          type: string
        kind:
          type: string
        wakes:
          type: integer
        what:
          type: string
      required:
        - kind
        - what
        - wakes
        - ignore
        - ignore_set
      type: object
    Why:
      properties:
        added_hosts:
          items:
            type: string
          type: array
        app:
          type: string
        awake_because:
          items:
            $ref: '#/components/schemas/Hold'
          type: array
        certificate_failures:
          items:
            $ref: '#/components/schemas/CertificateFailure'
          type: array
        channel:
          type: string
        data_dir:
          nullable: true
          type: string
        database:
          type: string
        down:
          nullable: true
          type: string
        expires_at:
          format: date-time
          nullable: true
          type: string
        failover:
          allOf:
            - $ref: '#/components/schemas/Failover'
          nullable: true
        failure:
          allOf:
            - $ref: '#/components/schemas/Failure'
          nullable: true
        good:
          nullable: true
          pattern: ^v\d+$
          type: string
        halt:
          allOf:
            - $ref: '#/components/schemas/Halt'
          nullable: true
        hibernates_at:
          format: date-time
          nullable: true
          type: string
        hibernation:
          allOf:
            - $ref: '#/components/schemas/Hibernation'
          nullable: true
        hosts:
          items:
            type: string
          type: array
        idle_ms:
          nullable: true
          type: integer
        in_flight:
          nullable: true
          type: integer
        incomplete:
          nullable: true
          type: string
        installed:
          nullable: true
          pattern: ^v\d+$
          type: string
        instance:
          type: string
        last_sleep:
          allOf:
            - $ref: '#/components/schemas/Event'
          nullable: true
        last_wake:
          allOf:
            - $ref: '#/components/schemas/Event'
          nullable: true
        marker:
          nullable: true
          pattern: ^v\d+$
          type: string
        naps_at:
          format: date-time
          nullable: true
          type: string
        next_wake_at:
          format: date-time
          nullable: true
          type: string
        node:
          type: string
        phase:
          type: string
        pinned:
          allOf:
            - $ref: '#/components/schemas/Pinned'
          nullable: true
        preview:
          type: boolean
        project:
          type: string
        public_listeners:
          items:
            type: string
          nullable: true
          type: array
        renewers:
          items:
            $ref: '#/components/schemas/Renewer'
          type: array
        replicas:
          nullable: true
          type: integer
        replication:
          allOf:
            - $ref: '#/components/schemas/Replication'
          nullable: true
        sentences:
          items:
            type: string
          type: array
        serving:
          nullable: true
          pattern: ^v\d+$
          type: string
        sleeps_at:
          format: date-time
          nullable: true
          type: string
        swap:
          allOf:
            - $ref: '#/components/schemas/Swap'
          nullable: true
        uncopied:
          items:
            $ref: '#/components/schemas/Uncopied'
          type: array
        url:
          nullable: true
          type: string
        waiting:
          nullable: true
          type: integer
      required:
        - instance
        - app
        - channel
        - hosts
        - node
        - phase
        - installed
        - serving
        - good
        - replicas
        - in_flight
        - waiting
        - idle_ms
        - naps_at
        - hibernates_at
        - sleeps_at
        - next_wake_at
        - url
        - data_dir
        - replication
        - uncopied
        - failover
        - hibernation
        - preview
        - expires_at
        - awake_because
        - failure
        - halt
        - marker
        - pinned
        - swap
        - down
        - public_listeners
        - incomplete
        - last_wake
        - last_sleep
        - renewers
        - sentences
      type: object
    Woken:
      properties:
        at:
          format: date-time
          type: string
        cause:
          type: string
        from:
          type: string
        took_ms:
          type: number
      required:
        - at
        - took_ms
        - cause
        - from
      type: object
  securitySchemes:
    token:
      scheme: bearer
      type: http
info:
  description: |-
    Every call but the health check needs a token with the role in x-role, or a higher one.
    In a path, the instance "-" is an app's default one.
    A stream has one object a line. If it fails after it has begun, its last is {"error": Problem}.
  title: torpor
  version: "1"
openapi: 3.0.3
paths:
  /metrics:
    get:
      operationId: getMetrics
      responses:
        "200":
          content:
            text/plain:
              schema:
                format: binary
                type: string
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Get this node's metrics, for Prometheus
      x-role: viewer
  /v1/apps/{app}:
    delete:
      operationId: removeApp
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - description: Delete the data too
          in: query
          name: delete_data
          schema:
            type: boolean
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Removed'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Remove an app
      x-role: admin
  /v1/apps/{app}/channels:
    get:
      operationId: listChannels
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/Channel'
                type: array
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List the channels
      x-role: viewer
  /v1/apps/{app}/channels/{channel}:
    delete:
      operationId: removeChannel
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: channel
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Channel'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Remove a channel that nothing follows
      x-role: deployer
    put:
      operationId: promote
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: channel
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Promotion'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Promoted'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Point a channel to a release
      x-role: deployer
  /v1/apps/{app}/channels/{channel}/rehearse:
    post:
      operationId: rehearse
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: channel
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Rehearsal'
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: '#/components/schemas/Rehearsed'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Run a release's migration on a copy of each follower's data, and change nothing
      x-role: deployer
  /v1/apps/{app}/channels/{channel}/rollback:
    post:
      operationId: rollBack
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: channel
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Rollback'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Promoted'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Move a channel back
      x-role: deployer
  /v1/apps/{app}/compare:
    post:
      operationId: compare
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Comparison'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Compared'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Say what a deploy would meet, and change nothing
      x-role: deployer
  /v1/apps/{app}/config:
    get:
      operationId: getAppConfig
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/Setting'
                type: array
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List the settings of an app, and where each comes from
      x-role: deployer
    patch:
      operationId: changeAppConfig
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SettingsChange'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SettingsChanged'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Change the settings of an app
      x-role: deployer
  /v1/apps/{app}/env:
    get:
      operationId: getAppEnv
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - description: Give the values
          in: query
          name: reveal
          schema:
            type: boolean
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/Variable'
                type: array
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List the secrets of an app
      x-role: deployer
    patch:
      operationId: changeAppEnv
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/EnvChange'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/EnvChanged'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Change the secrets of an app
      x-role: deployer
  /v1/apps/{app}/git/git-receive-pack:
    post:
      operationId: gitPush
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/x-git-receive-pack-request:
            schema:
              format: binary
              type: string
      responses:
        "200":
          content:
            application/x-git-receive-pack-result:
              schema:
                format: binary
                type: string
          description: Done
        default:
          content:
            text/plain:
              schema:
                format: binary
                type: string
          description: An error, as git shows it
      summary: Receive a git push, and deploy its branches
      x-role: deployer
  /v1/apps/{app}/git/info/lfs/objects/batch:
    post:
      operationId: refuseLFS
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/vnd.git-lfs+json:
              schema:
                format: binary
                type: string
          description: Done
        default:
          content:
            text/plain:
              schema:
                format: binary
                type: string
          description: An error, as git shows it
      summary: Tell Git LFS, with status 422, that its files are not taken
      x-role: deployer
  /v1/apps/{app}/git/info/refs:
    get:
      operationId: getGitRefs
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - description: Must be git-receive-pack
          in: query
          name: service
          schema:
            type: string
      responses:
        "200":
          content:
            application/x-git-receive-pack-advertisement:
              schema:
                format: binary
                type: string
          description: Done
        default:
          content:
            text/plain:
              schema:
                format: binary
                type: string
          description: An error, as git shows it
      summary: Begin a git push; also at /{app}.git/info/refs, and with the token as a Basic password
      x-role: deployer
  /v1/apps/{app}/instances:
    get:
      operationId: listAppInstances
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/Status'
                type: array
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List an app's instances
      x-role: viewer
    post:
      operationId: importInstances
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Import'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Imported'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Add instances, all or none
      x-role: deployer
  /v1/apps/{app}/instances/{instance}:
    delete:
      operationId: removeInstance
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
        - description: Delete the data too
          in: query
          name: delete_data
          schema:
            type: boolean
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Removed'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Remove an instance
      x-role: deployer
    get:
      operationId: getStatus
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Get an instance's status
      x-role: viewer
    patch:
      operationId: changeInstance
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/InstanceChange'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Saved'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Change an instance
      x-role: deployer
    put:
      operationId: saveInstance
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
        - description: With *, only make it; the answer is 412 if it exists
          in: header
          name: If-None-Match
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/InstanceChange'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Saved'
          description: Done
        "201":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Saved'
          description: Made
        default:
          $ref: '#/components/responses/Problem'
      summary: Make or change an instance; safe to repeat
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/config:
    get:
      operationId: getInstanceConfig
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/Setting'
                type: array
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List the settings of an instance, and where each comes from
      x-role: deployer
    patch:
      operationId: changeInstanceConfig
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SettingsChange'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SettingsChanged'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Change the settings of an instance
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/data:
    get:
      operationId: pullData
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
        - description: As in this snapshot
          in: query
          name: snapshot
          schema:
            type: string
        - description: As it was at this RFC 3339 time
          in: query
          name: at
          schema:
            type: string
      responses:
        "200":
          content:
            application/gzip:
              schema:
                format: binary
                type: string
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Get an instance's data, as it is or was; a failure leaves the archive unfinished
      x-role: deployer
    put:
      operationId: pushData
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/gzip:
            schema:
              format: binary
              type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Restored'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Replace an instance's data with a gzipped tar
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/env:
    get:
      operationId: getInstanceEnv
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
        - description: Give the values
          in: query
          name: reveal
          schema:
            type: boolean
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/Variable'
                type: array
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List the secrets of an instance
      x-role: deployer
    patch:
      operationId: changeInstanceEnv
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/EnvChange'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/EnvChanged'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Change the secrets of an instance
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/exec:
    post:
      operationId: exec
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
        - description: The command and its arguments
          in: query
          name: arg
          schema:
            items:
              type: string
            type: array
      requestBody:
        content:
          application/octet-stream:
            schema:
              format: binary
              type: string
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: '#/components/schemas/ExecLine'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Run a command, with the body as its input
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/fork:
    post:
      operationId: fork
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Fork'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Promoted'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Make a preview with a copy of an instance's data
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/history:
    get:
      operationId: getHistory
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/History'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Get an instance's last day and latest wakes
      x-role: viewer
  /v1/apps/{app}/instances/{instance}/logs:
    get:
      operationId: getLogs
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
        - description: Begin with only this many of the latest
          in: query
          name: last
          schema:
            type: integer
        - description: Go on with new ones
          in: query
          name: follow
          schema:
            type: boolean
        - description: Leave out lines before this RFC 3339 time
          in: query
          name: since
          schema:
            type: string
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: '#/components/schemas/Line'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Stream an instance's log
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/move:
    post:
      operationId: move
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Destination'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Moved'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Give an instance to another node, while requests wait
      x-role: admin
  /v1/apps/{app}/instances/{instance}/reset:
    post:
      operationId: resetData
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Restored'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Give an instance an empty data directory
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/restart:
    post:
      operationId: restart
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Replace an instance's launches, and wait for the outcome
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/restore:
    post:
      operationId: restoreData
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Restore'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Restored'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Put an instance's data back as it was
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/retry:
    post:
      operationId: retry
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Promoted'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Let an instance try a failed release again
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/rollback:
    post:
      operationId: rollBackInstance
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Rollback'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Promoted'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Pin one instance to an earlier release, until it is retried or its channel moves
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/schedules/{schedule}/run:
    post:
      operationId: runSchedule
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
        - in: path
          name: schedule
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Run a schedule now, and wait for the outcome
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/seeds:
    post:
      operationId: addSeed
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/gzip:
            schema:
              format: binary
              type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Seed'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Upload a gzipped tar for one promotion, within a day, to plant
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/sleep:
    post:
      operationId: sleep
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Drain an instance and put it to sleep, and wait for the outcome
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/snapshots:
    get:
      operationId: listSnapshots
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Snapshots'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List an instance's snapshots
      x-role: deployer
    post:
      operationId: takeSnapshot
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Snapshot'
          description: Done
        "201":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Snapshot'
          description: Made
        default:
          $ref: '#/components/responses/Problem'
      summary: Copy an instance's data
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/snapshots/{snapshot}:
    delete:
      operationId: removeSnapshot
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
        - in: path
          name: snapshot
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Snapshot'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Delete a snapshot
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/start:
    post:
      operationId: start
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Undo a stop, and wait for the outcome
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/stop:
    post:
      operationId: stop
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Stop an instance, so that nothing wakes it, and wait for the outcome
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/terminal:
    post:
      operationId: execOnTerminal
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
        - description: The command and its arguments
          in: query
          name: arg
          schema:
            items:
              type: string
            type: array
        - description: The value of TERM; by default xterm
          in: query
          name: term
          schema:
            type: string
        - description: By default 24
          in: query
          name: rows
          schema:
            type: integer
        - description: By default 80
          in: query
          name: columns
          schema:
            type: integer
      requestBody:
        content:
          application/x-ndjson:
            schema:
              $ref: '#/components/schemas/TerminalInput'
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: '#/components/schemas/ExecLine'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Run a command on a terminal, with keys and sizes as the body
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/timers:
    get:
      operationId: getTimers
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Timers'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List an instance's timers
      x-role: viewer
  /v1/apps/{app}/instances/{instance}/verify:
    post:
      operationId: verifyData
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Verified'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Restore the bucket's latest copy to scratch, and check it
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/wake:
    post:
      operationId: wake
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Wake an instance, and wait for the outcome
      x-role: deployer
  /v1/apps/{app}/instances/{instance}/why:
    get:
      operationId: getWhy
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Why'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Explain an instance's phase
      x-role: viewer
  /v1/apps/{app}/overview:
    get:
      operationId: getAppOverview
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - description: Part of a name or of a custom host, or a whole host
          in: query
          name: search
          schema:
            type: string
        - description: Only those in this phase; asleep takes in parked
          in: query
          name: phase
          schema:
            type: string
        - description: Begin after this name
          in: query
          name: after
          schema:
            type: string
        - description: End before this name
          in: query
          name: before
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Overview'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: The same for one app
      x-role: viewer
  /v1/apps/{app}/preview-env:
    get:
      operationId: getPreviewEnv
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - description: Give the values
          in: query
          name: reveal
          schema:
            type: boolean
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/Variable'
                type: array
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List the secrets of an app's previews
      x-role: deployer
    patch:
      operationId: changePreviewEnv
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/EnvChange'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/EnvChanged'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Change the secrets of an app's previews
      x-role: deployer
  /v1/apps/{app}/previews/{instance}:
    put:
      operationId: deployPreview
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - in: path
          name: instance
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Preview'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Promoted'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Make or update a preview
      x-role: deployer
  /v1/apps/{app}/progress:
    get:
      operationId: getProgress
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - description: The time that the change returned; required
          in: query
          name: since
          schema:
            type: string
        - description: Only this channel
          in: query
          name: channel
          schema:
            type: string
        - description: Only this instance, as APP or APP/NAME
          in: query
          name: instance
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Progress'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Say how far a change has come
      x-role: deployer
  /v1/apps/{app}/releases:
    get:
      operationId: listReleases
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/Release'
                type: array
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List the releases, oldest first
      x-role: viewer
    post:
      operationId: ship
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - description: Where it is meant to go, so that conflicts show before the build
          in: query
          name: channel
          schema:
            type: string
        - description: The preview that it is for
          in: query
          name: preview
          schema:
            type: string
        - description: In place of the manifest's deploy.swap
          in: query
          name: swap
          schema:
            type: string
        - description: The whole hash of the git commit that the files come from
          in: query
          name: commit
          schema:
            type: string
        - description: That commit's message
          in: query
          name: message
          schema:
            type: string
        - description: That commit's author
          in: query
          name: author
          schema:
            type: string
        - description: That commit's branch
          in: query
          name: branch
          schema:
            type: string
        - description: The files have changes that are not committed
          in: query
          name: changed
          schema:
            type: boolean
      requestBody:
        content:
          application/gzip:
            schema:
              format: binary
              type: string
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: '#/components/schemas/ShipLine'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Make a release of a gzipped tar, which the trailer Torpor-Digest may follow
      x-role: deployer
  /v1/apps/{app}/usage:
    get:
      operationId: getAppUsage
      parameters:
        - in: path
          name: app
          required: true
          schema:
            type: string
        - description: The start of the period, in RFC 3339; by default the start of this month in UTC
          in: query
          name: since
          schema:
            type: string
        - description: The end of the period, which is not included; by default now
          in: query
          name: until
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Usage'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: The same for one app
      x-role: viewer
  /v1/autosleep:
    get:
      operationId: getAutosleep
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Autosleep'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Say whether the node sleeps and wakes apps by itself
      x-role: viewer
    put:
      operationId: setAutosleep
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Autosleep'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Autosleep'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Change that; give both fields
      x-role: admin
  /v1/backup:
    get:
      operationId: backUp
      responses:
        "200":
          content:
            application/gzip:
              schema:
                format: binary
                type: string
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Get the node's state, keys and releases; a failure leaves the archive unfinished
      x-role: admin
  /v1/certificates/retry:
    post:
      operationId: retryCertificate
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CertificateRetry'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Certificate'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Order a host's certificate now, and wait for the outcome
      x-role: admin
  /v1/config:
    get:
      operationId: getNodeConfig
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/Setting'
                type: array
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List the settings of the node, and where each comes from
      x-role: deployer
    patch:
      operationId: changeNodeConfig
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SettingsChange'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SettingsChanged'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Change the settings of the node
      x-role: admin
  /v1/events:
    get:
      operationId: getEvents
      parameters:
        - description: Only this instance, as APP or APP/NAME
          in: query
          name: instance
          schema:
            type: string
        - description: Begin with only this many of the latest
          in: query
          name: last
          schema:
            type: integer
        - description: Go on with new ones
          in: query
          name: follow
          schema:
            type: boolean
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: '#/components/schemas/Event'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Stream events, oldest first
      x-role: viewer
  /v1/health:
    get:
      operationId: getHealth
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      security: []
      summary: Say that the node answers
  /v1/instances:
    get:
      operationId: listInstances
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/Status'
                type: array
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List every instance
      x-role: viewer
  /v1/invitations:
    post:
      operationId: invite
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/InvitationRequest'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Invitation'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Make a token with which one machine can join
      x-role: admin
  /v1/keys/recovery:
    post:
      operationId: exportRecoveryKey
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/KeyRequest'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RecoveryKey'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Get the key that such a rebuild needs
      x-role: admin
  /v1/keys/rotate:
    post:
      operationId: rotateKeys
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Rotation'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Rotated'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Replace the keys that sign and seal
      x-role: admin
  /v1/nodes:
    get:
      operationId: listNodes
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Nodes'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List the nodes, as this one sees them
      x-role: viewer
  /v1/nodes/{node}:
    delete:
      operationId: removeNode
      parameters:
        - in: path
          name: node
          required: true
          schema:
            type: string
        - description: 'It is lost: give its instances to others, with what the bucket has of their data'
          in: query
          name: force
          schema:
            type: boolean
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Node'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Remove a node that has nothing
      x-role: admin
  /v1/nodes/{node}/drain:
    delete:
      operationId: undrainNode
      parameters:
        - in: path
          name: node
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Node'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Let a node take new instances again
      x-role: admin
    post:
      operationId: drainNode
      parameters:
        - in: path
          name: node
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: '#/components/schemas/Moved'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Keep new instances from a node, and move those that it has
      x-role: admin
  /v1/openapi.yaml:
    get:
      operationId: getOpenAPI
      responses:
        "200":
          content:
            application/yaml:
              schema:
                format: binary
                type: string
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Get this file
      x-role: viewer
  /v1/overview:
    get:
      operationId: getOverview
      parameters:
        - description: Part of a name or of a custom host, or a whole host
          in: query
          name: search
          schema:
            type: string
        - description: Only those in this phase; asleep takes in parked
          in: query
          name: phase
          schema:
            type: string
        - description: Begin after this name
          in: query
          name: after
          schema:
            type: string
        - description: End before this name
          in: query
          name: before
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Overview'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List a page of instances with their last day, and count them all
      x-role: viewer
  /v1/rebalance:
    post:
      operationId: rebalance
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: '#/components/schemas/Moved'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Move instances until the nodes own about as many each
      x-role: admin
  /v1/recovery:
    get:
      operationId: getRecovery
      parameters:
        - description: Also write and delete one small object in the bucket
          in: query
          name: try_write
          schema:
            type: boolean
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Recovery'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Say whether the node could be rebuilt from its bucket
      x-role: admin
  /v1/savings:
    get:
      operationId: getSavings
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Savings'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Compare the memory in use with what always-on would take
      x-role: viewer
  /v1/sign-ins:
    post:
      operationId: offerSignIn
      responses:
        "201":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SignIn'
          description: Made
        default:
          $ref: '#/components/responses/Problem'
      summary: Make a link that lets one browser into the console, as the caller
      x-role: viewer
  /v1/tokens:
    get:
      operationId: listTokens
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/Token'
                type: array
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: List the tokens
      x-role: admin
    post:
      operationId: createToken
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/TokenRequest'
      responses:
        "201":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Token'
          description: Made
        default:
          $ref: '#/components/responses/Problem'
      summary: Make a token, whose secret only this answer has
      x-role: admin
  /v1/tokens/{token}:
    delete:
      operationId: revokeToken
      parameters:
        - in: path
          name: token
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Token'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Remove a token
      x-role: admin
  /v1/traefik:
    get:
      operationId: getTraefik
      parameters:
        - description: Where Traefik reaches a node's edge; by default, this node's plain listener
          in: query
          name: url
          schema:
            items:
              type: string
            type: array
        - description: Only these hosts and those below them
          in: query
          name: domain
          schema:
            items:
              type: string
            type: array
        - description: The routers' entry points
          in: query
          name: entrypoint
          schema:
            items:
              type: string
            type: array
        - description: The routers' middlewares, each as NAME@PROVIDER
          in: query
          name: middleware
          schema:
            items:
              type: string
            type: array
        - description: The routers take HTTPS only
          in: query
          name: tls
          schema:
            type: boolean
        - description: The resolver for the certificates of single hosts
          in: query
          name: certresolver
          schema:
            type: string
        - description: The resolver for wildcard certificates
          in: query
          name: wildcard_certresolver
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TraefikConfig'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Describe the routes to Traefik's HTTP provider
      x-role: viewer
  /v1/upgrade:
    post:
      operationId: upgrade
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Upgrade'
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Upgraded'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Hand over to the binary on the node's disk
      x-role: admin
  /v1/usage:
    get:
      operationId: getUsage
      parameters:
        - description: The start of the period, in RFC 3339; by default the start of this month in UTC
          in: query
          name: since
          schema:
            type: string
        - description: The end of the period, which is not included; by default now
          in: query
          name: until
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Usage'
          description: Done
        default:
          $ref: '#/components/responses/Problem'
      summary: Say what each instance has used in a period
      x-role: viewer
security:
  - token: []
