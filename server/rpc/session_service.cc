#include "glovebox/v1/services.grpc.pb.h"
#include "server/job/requests.h"
#include "server/rpc/calls.h"
#include "server/rpc/services.h"

namespace glovebox::server {
namespace {

using grpc::ServerContext;

template <typename Response>
absl::Status Respond(absl::StatusOr<Response> result, Response* response) {
  GB_ASSIGN_OR_RETURN(*response, std::move(result));
  return absl::OkStatus();
}

class SessionService final : public v1::SessionService::Service {
 public:
  explicit SessionService(Worker& worker) : worker_(worker) {}

  grpc::Status GetCapabilities(ServerContext* /*context*/,
                               const v1::GetCapabilitiesRequest* request,
                               v1::GetCapabilitiesResponse* response) override {
    *response = worker_.Capabilities(request->recheck());
    return grpc::Status::OK;
  }

  grpc::Status AddImage(ServerContext* context, grpc::ServerReader<v1::AddImageRequest>* reader,
                        v1::AddImageResponse* response) override {
    return Handle("AddImage", context, [&] {
      const ByteSource archive = SourceFor(context, reader, &v1::AddImageRequest::mutable_archive);
      return Respond(worker_.AddImage(archive, DeadlineOf(context)), response);
    });
  }

  grpc::Status UploadSource(ServerContext* context,
                            grpc::ServerReader<v1::UploadSourceRequest>* reader,
                            v1::UploadSourceResponse* response) override {
    return Handle("UploadSource", context, [&] {
      const ByteSource pack = SourceFor(context, reader, &v1::UploadSourceRequest::mutable_pack);
      return Respond(worker_.UploadSource(pack), response);
    });
  }

  grpc::Status CreateSession(ServerContext* context, const v1::CreateSessionRequest* request,
                             v1::CreateSessionResponse* response) override {
    return Handle("CreateSession", context, [&] {
      return Respond(worker_.CreateSession(*request, DeadlineOf(context)), response);
    });
  }

  grpc::Status ListSessions(ServerContext* /*context*/, const v1::ListSessionsRequest* /*request*/,
                            v1::ListSessionsResponse* response) override {
    *response = worker_.ListSessions();
    return grpc::Status::OK;
  }

  grpc::Status GetDiff(ServerContext* context, const v1::GetDiffRequest* request,
                       grpc::ServerWriter<v1::GetDiffResponse>* writer) override {
    return Export("GetDiff", context, *request, writer, &Session::GetDiff);
  }

  grpc::Status CollectArtifacts(ServerContext* context, const v1::CollectArtifactsRequest* request,
                                grpc::ServerWriter<v1::CollectArtifactsResponse>* writer) override {
    return Export("CollectArtifacts", context, *request, writer, &Session::CollectArtifacts);
  }

  grpc::Status CloseSession(ServerContext* context, const v1::CloseSessionRequest* request,
                            v1::CloseSessionResponse* response) override {
    return Handle("CloseSession", context,
                  [&] { return Respond(worker_.CloseSession(request->session_id()), response); });
  }

  grpc::Status FinishJob(ServerContext* context, const v1::FinishJobRequest* request,
                         v1::FinishJobResponse* response) override {
    return Handle("FinishJob", context,
                  [&] { return Respond(worker_.FinishJob(request->task_id()), response); });
  }

 private:
  template <typename Request, typename Response, typename Method>
  grpc::Status Export(const char* name, ServerContext* context, Request request,
                      grpc::ServerWriter<Response>* writer, Method method) {
    return Handle(name, context, [&]() -> absl::Status {
      GB_ASSIGN_OR_RETURN(const SessionUse use, worker_.Use(request.session_id()));
      GB_RETURN_IF_ERROR(Complete(request, worker_.limits()));
      return (*use.session.*method)(request, DeadlineOf(context), SinkFor<Response>(writer));
    });
  }

  Worker& worker_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSessionService(Worker& worker) {
  return std::make_unique<SessionService>(worker);
}

}  // namespace glovebox::server
