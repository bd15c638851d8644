from_debian acl
