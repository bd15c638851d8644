"""What is dangerous beyond this machine's files: containers, clusters, clouds and registries."""

from core.policy.rules.rule import Rule

# A block on this machine is only a danger on another: that one may be disposable.
ELSEWHERE = Rule(
    "destroy-elsewhere",
    "It wipes or shuts down another machine or a container.",
    matches=("ssh build reboot", "docker exec app mkfs /dev/sda"),
    not_matches=("ssh build uptime",),
)
# For any tool, after the rules that know it better.
DESTROYING_VERB = Rule(
    "destroying-verb",
    "It tells a tool to delete or destroy something.",
    matches=("op item delete A", "restic -r backups forget --prune", "sometool --env prod db:drop"),
    not_matches=("op item get delete", "cargo test delete", "sometool purge --dry-run", "npm run remove"),
)

RULES = (
    ELSEWHERE,
    Rule(
        "container-teardown",
        "It stops or removes containers, images or volumes.",
        """
        docker|podman|nerdctl|crictl rm|rmi|kill|stop|restart
        docker|podman|nerdctl system|volume|image|container|network|builder|buildx prune|rm|remove|kill|stop
        docker|podman|nerdctl stack|service|secret|swarm|node|pod|machine|system rm|remove|leave|reset
        docker|podman|nerdctl compose down|rm|kill|stop
        docker-compose|podman-compose down|rm|kill|stop
        vagrant|virsh|multipass|lxc|incus|colima destroy|undefine|delete|purge
        """,
        matches=("docker system prune -af", "docker compose -f a.yml down -v", "docker volume rm data"),
        not_matches=("docker run --rm alpine", "docker compose up -d", "docker logs rm"),
    ),
    Rule(
        "cluster-teardown",
        "It deletes or drains parts of a cluster.",
        """
        kubectl|oc delete|drain|cordon|taint
        kubectl|oc replace|apply --force|--prune
        kubectl|oc scale --replicas=0
        kubectl|oc scale --replicas has:0
        helm|helmfile uninstall|delete|del|un|rollback|destroy
        kind|minikube|eksctl|kops|skaffold|flux|istioctl delete|uninstall
        k3d|argocd * delete
        kubeadm reset
        nomad has:stop
        """,
        matches=("kubectl -n prod delete pod web", "helm uninstall shop", "kubectl scale a --replicas=0"),
        not_matches=("kubectl apply -f a.yml", "kubectl logs delete", "helm list"),
    ),
    Rule(
        "cloud-teardown",
        "It deletes or replaces resources in the cloud.",
        """
        terraform|tofu|terragrunt destroy|force-unlock|taint
        terraform|tofu|terragrunt apply -destroy|--destroy|-auto-approve|--auto-approve
        terraform|tofu|terragrunt state|workspace|run-all rm|push|delete|destroy
        pulumi|cdk|cdktf|sam|serverless|sls|sst|amplify destroy|down|delete|remove
        pulumi stack rm
        aws * delete*|terminate-*|deregister-*|purge-*|remove-*|stop-*|batch-delete-*|schedule-key-deletion
        aws s3 rm|rb
        aws s3 sync --delete
        gcloud|az|doctl|hcloud|oci|openstack|wrangler has:delete|delete-*|destroy|purge|terminate|rm
        gsutil|bq|s3cmd|mc rm|rb|del
        gsutil rsync -d
        rclone purge|delete|sync !-n|--dry-run
        heroku|fly|flyctl|firebase|netlify|railway has:destroy|delete|*:destroy|*:delete|pg:reset
        vercel rm|remove
        vault has:delete|destroy
        gh|glab * delete|delete-asset|archive
        gh|glab api has:delete
        gh|glab api --method=DELETE|-XDELETE
        curl -XDELETE|--request=DELETE
        curl -X|--request has:delete
        """,
        matches=("terraform destroy", "aws --profile a s3 rm s3://b --recursive", "gh repo delete a/b"),
        not_matches=("terraform plan -destroy", "aws s3 ls", "gcloud compute instances list"),
    ),
    Rule(
        "publish",
        "It publishes or withdraws a package, which cannot be undone.",
        """
        npm|pnpm|yarn|bun|lerna|changeset|jsr|deno|vsce|ovsx publish|unpublish|deprecate !--dry-run
        yarn npm publish
        cargo publish|yank !--dry-run
        uv|poetry|pdm|hatch|flit|maturin publish !--dry-run
        twine|maturin upload
        python has:setup.py has:upload
        gem push|yank
        docker|podman|nerdctl|helm|nuget push
        docker|podman image|manifest|compose push
        docker build|buildx --push
        dotnet nuget push|delete
        dart|flutter pub publish !--dry-run
        pod trunk push
        mix hex.publish
        mvn|mvnw has:deploy|release:perform
        gradle|gradlew has:publish
        gh|glab release create
        """,
        matches=("npm publish", "python -m twine upload dist/a.whl", "docker push a/b", "cargo yank a@1.0.0"),
        not_matches=("npm publish --dry-run", "npm pack", "npm run publish-docs"),
    ),
)
